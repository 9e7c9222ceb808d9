"""TensorBoard's events. They never hold a step twice."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorboard.plugins.hparams import summary_v2

from csagan_tf.errors import TrainingError
from csagan_tf.runs.run_directory import Run
from csagan_tf.settings import format_flag
from csagan_tf.utils import outputs

SUFFIX = ".csagan"
HPARAMS_FILE = "events.out.tfevents.0.hparams"  # TensorBoard reads files in the order of names.


def _replace_event_file(path: Path, records: list[bytes]) -> None:
    temporary_path = path.with_name(".draft")
    with tf.io.TFRecordWriter(str(temporary_path)) as writer:
        for record in records:
            writer.write(record)
    outputs.replace_path(temporary_path, path)


def _truncate_event_file(path: Path, step: int) -> None:
    """Remove the events after `step`, and any truncated record."""
    retained, is_intact = [], False
    with contextlib.suppress(tf.errors.DataLossError):
        for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
            if tf.compat.v1.Event.FromString(record).step > step:
                break
            retained.append(record)
        else:
            is_intact = True
    if not is_intact:
        _replace_event_file(path, retained)


@contextlib.contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise TrainingError(f"Can't write TensorBoard's events: {error.message}.") from None


@_translate_errors()
def truncate_events(run_dir: Path, step: int) -> None:
    """Remove the run's events after `step`."""
    for path in run_dir.glob(f"tensorboard/events.out.tfevents.*{SUFFIX}"):
        _truncate_event_file(path, step)


def _format_text(name: str, value: object) -> str:
    """Return a flag's value as valid UTF-8, which a path may not be."""
    return format_flag(name, value).partition("=")[2].encode(errors="replace").decode()


@_translate_errors()
def write_hparams(run: Run) -> None:
    """Write the run's settings for the HParams tab. They replace those of an earlier call."""
    settings = vars(run.config) | dict(dataset=run.data.dataset, image_size=run.geometry.size)
    values = {
        name: value if isinstance(value, int | float) else _format_text(name, value)
        for name, value in settings.items()
    }
    summary = summary_v2.hparams_pb(values, _format_text("", run.path)).SerializeToString()
    event = tf.compat.v1.Event(
        wall_time=time.time(), summary=tf.compat.v1.Summary.FromString(summary)
    )
    _replace_event_file(run.path / "tensorboard" / HPARAMS_FILE, [event.SerializeToString()])


class TensorBoardWriter:
    """Opens a run's events at `step`."""

    @_translate_errors()
    def __init__(self, run_dir: Path, step: int) -> None:
        truncate_events(run_dir, step)
        self._writer = tf.summary.create_file_writer(
            str(run_dir / "tensorboard"), filename_suffix=SUFFIX
        )

    @_translate_errors()
    def write_scalars(self, step: int, values: Mapping[str, float]) -> None:
        with self._writer.as_default(step), tf.summary.record_if(True):
            for tag, value in values.items():
                tf.summary.scalar(tag, value)

    @_translate_errors()
    def write_image(self, step: int, pixels: np.ndarray) -> None:
        with self._writer.as_default(step), tf.summary.record_if(True):
            tf.summary.image("samples", pixels[None])

    def close(self) -> None:
        with contextlib.suppress(tf.errors.OpError):  # A full disk has been reported already.
            self._writer.close()
