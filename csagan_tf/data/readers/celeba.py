"""CelebA's training split, from the official, Kaggle or torchvision files, or a subset of them."""

import dataclasses
from pathlib import Path

from csagan_tf.data import decoding
from csagan_tf.data.config import DataConfig
from csagan_tf.data.dataset import Chunks, Dataset, format_exclusions
from csagan_tf.data.images import DecodeOptions
from csagan_tf.data.tables import selection, table
from csagan_tf.errors import UserError
from csagan_tf.utils import runtime
from csagan_tf.utils.file_sources import DirectorySource, FileSource

FILES = (
    "img_align_celeba.zip, list_attr_celeba.txt and list_eval_partition.txt "
    "(https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html)"
)


def read_dataset(
    files: FileSource, attributes: Path, partition: Path | None, config: DataConfig
) -> Dataset:
    def read_table(path: Path, names: list[str]) -> table.Table:
        subset_config = dataclasses.replace(config, skip_unmatched=True)
        joined = table.read_table(DirectorySource(path), path.name, names, subset_config)
        return joined._replace(notes=())

    def decode_images(options: DecodeOptions) -> Chunks:
        runtime.start_tensorflow()
        from csagan_tf.data import faces

        decoder = decoding if config.celeba_decoder == "pillow" else faces
        return decoder.decode_files(files, labelled.files, options)

    all_names = names = [name for name in files.names if decoding.is_image(files, name)]
    if not names:
        raise UserError(f"There are no images in {files.path}.")
    if partition:
        splits = read_table(partition, names)
        if not (names := splits.files[splits.texts[splits.cells[:, 0]] == "0"].tolist()):
            raise UserError(f"{partition} has no image in split 0. Remove it to use all.")
    labelled = selection.extract_labels(read_table(attributes, names), config)
    unused = sorted(set(all_names).difference(labelled.files))
    notes = format_exclusions(unused, "outside the training split, or with no attributes")
    return Dataset(labelled.with_notes(notes), decode_images, face=True)
