"""Tar files, and the limits on archives."""

import os
import shutil
import tarfile
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from csagan_tf.data.readers import sources
from csagan_tf.errors import UserError
from csagan_tf.utils import archives
from tests.data.directory_samples import read_labels, write_images
from tests.support import prepare_dataset, write_image


@pytest.mark.parametrize("kind", ["tar", "gztar", "bztar", "xztar", "zstdtar"])
def test_a_tar_reads_as_its_directory_does(kind):
    write_images("cat/1.png dog/é.png cat/._1.png")
    write_image("data/cat/unnamed", 0, format="PNG")
    os.link("data/cat/1.png", "data/cat/hard.png")
    os.symlink("é.png", "data/dog/soft.png")
    path = Path(shutil.make_archive("pets", kind, "data"))
    assert prepare_dataset(path).digest == prepare_dataset("data").digest
    assert sources.get_short_name(str(path)) == "pets"
    complete = path.read_bytes()
    for length in (0, 100, 3072 if kind == "tar" else len(complete) - 5):
        path.write_bytes(complete[:length])
        with pytest.raises(UserError, match="not a valid tar file"):
            prepare_dataset(path)


def test_tar_members_cannot_access_external_paths():
    outside = write_image("secret.png", 9).resolve()
    with tarfile.open("data.tar", "w") as archive:
        archive.add(write_image("x.png", 0), "x.png")
        archive.add("x.png", "../escaped.png")
        link = tarfile.TarInfo("link.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        archive.addfile(link)
    assert (
        read_labels("data.tar", skip_damaged=True) == [""] and not Path("../escaped.png").exists()
    )


@pytest.mark.parametrize("limit", ["MAX_FILES", "MIN_CHECKED_BYTES"])
@pytest.mark.parametrize("kind", ["zip", "gztar", "parquet"])
def test_archive_and_parquet_limits(monkeypatch, kind, limit):
    blank = write_image("data/1.bmp", 0, (1000, 1000)).read_bytes()
    shutil.copy("data/1.bmp", "data/2.bmp")
    table = pyarrow.table(dict(image=[blank] * 2))
    parquet.write_table(table, "data.parquet", compression="zstd")
    path = "data.parquet" if kind == "parquet" else shutil.make_archive("packed", kind, "data")
    monkeypatch.setattr(archives, limit, 1)
    with pytest.raises(UserError, match="limit"):
        prepare_dataset(path)
