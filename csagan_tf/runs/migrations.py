"""How a run directory of an earlier format is read. `csagan_tf.migrations` has the model's part."""

from pathlib import Path
from typing import Any

from csagan_tf.config import UNSUPPORTED_SETTINGS
from csagan_tf.data.config import MAX_MEGAPIXELS, DataConfig
from csagan_tf.migrations import infer_label_groups
from csagan_tf.settings import get_fields

type Record = dict[str, Any]

V1_REQUIRED = {"dataset", "data_dir", "labels", "label_columns", "skip_damaged"}
V1_DATA_SETTINGS: Record = dict(
    folders="classes",
    tag_separator="none",
    exact_cells=True,
    white_level=65535,
    background="white",
    reading=1,
)
V5_DATA_SETTINGS: Record = dict(resize_mode="crop", resample="bicubic")
V1_NETWORKS = dict(cgan="dense", dcgan="plain", wgan="plain")


def migrate_run(path: Path, metadata: Record, settings: Record) -> tuple[Record, Record]:
    """Return `run.json` and `config.flags` up to date, but for `migrate_settings`."""
    if metadata["format"] < 2:
        metadata, settings = _migrate_v1_to_v2(path, metadata, settings)
    if metadata["format"] < 5:
        metadata, settings = _migrate_v4_to_v5(metadata, settings)
    return metadata, settings | V5_DATA_SETTINGS if metadata["format"] < 6 else settings


def _migrate_v1_to_v2(path: Path, metadata: Record, settings: Record) -> tuple[Record, Record]:
    """Format 2 names the networks, gives checkpoints a run ID, and records that it has one."""
    added = {k: f.default for k, f in get_fields(DataConfig).items() if k not in V1_REQUIRED}
    settings = added | V1_DATA_SETTINGS | settings
    kind = V1_NETWORKS.get(settings["model"], "spectral")
    settings |= dict(generator=kind, discriminator=kind, conditional=settings["model"] != "sagan")
    for network in ("generator", "discriminator"):  # Format 1 ignored unsupported settings.
        settings |= UNSUPPORTED_SETTINGS.get((network, kind), {})
    has_saved = any(path.glob("checkpoints/*.npz")) or any(path.glob("samples/*.png"))
    return metadata | dict(mark="", has_saved=has_saved), settings


def _migrate_v4_data_settings(settings: Record) -> Record:
    """Replace `reading`, the version of the readers, with the settings that it implied."""
    settings = dict(settings)
    is_v1 = str(settings.pop("reading", 2)) == "1"
    return settings | dict(
        skip_unmatched=settings.get("skip_damaged", False),
        split=("all",) if is_v1 and settings.get("labels") else (),
        split_column="none" if is_v1 else "",
        encoding="utf-8",
        tag_columns=(),
        merge_rows=False,
        ignore_case=is_v1,
        black_level=0,
        max_megapixels=MAX_MEGAPIXELS,
        celeba_decoder="pillow" if is_v1 else "tensorflow",
    )


def _migrate_v4_to_v5(metadata: Record, settings: Record) -> tuple[Record, Record]:
    """Format 5 states the settings whose behaviour was fixed before."""
    settings = _migrate_v4_data_settings(settings)
    preprocessing = {key: settings.get(key) for key in ("black_level", "white_level", "background")}
    return metadata | dict(
        label_groups=infer_label_groups(metadata["label_names"]),
        preprocessing=preprocessing | dict(face=settings.get("dataset") == "celeba"),
        has_implicit_data_settings=True,
    ), settings
