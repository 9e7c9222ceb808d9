"""The timings that `speed` runs in a subprocess. It prints one line of JSON."""

import json
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

import csagan_tf
from csagan_tf.config import LATENT_DIM, Geometry
from csagan_tf.runs import log
from csagan_tf.runs.run_directory import Run

COUNTS, SERVED_BATCH = (1, 64, 10_000), 64


def time_matmul() -> float:
    """Return this machine's FLOP a second in a large matrix product."""
    a = np.ones((4096, 4096), np.float32)
    return 2 * len(a) ** 3 / min(timeit.repeat(lambda: a @ a, number=1, repeat=3))


def time_train(template_dir: str, run_dir: str) -> float:
    """Return the images a second of `csagan_tf.train`, with `template_dir`'s settings."""
    run = Run.open(template_dir)
    csagan_tf.train(run_dir=run_dir, **vars(run.data), **vars(run.config))
    return get_throughput(Path(run_dir))


def get_throughput(run_dir: Path) -> float:
    """Return a run's images a second, from the first entry of its log to the last."""
    columns = log.read_columns(run_dir)
    steps, seconds = (np.ptp(columns[name]) for name in ("step", "seconds"))
    return float(Run.open(run_dir).config.batch_size * steps / seconds)


def time_bare_step(run_dir: str, step_count: str) -> float:
    """Return the images a second of the run's XLA step alone, on a batch on the device."""
    import tensorflow as tf

    from csagan_tf.data import cache
    from csagan_tf.models import GAN
    from csagan_tf.training.trainer import adapt_gan

    run = Run.open(run_dir)
    gan, data = GAN(run.config, run.geometry), cache.prepare_dataset(run.data)
    adapt_gan(gan, data)
    batch = tuple(map(tf.identity, data.get_examples(slice(run.config.batch_size))))
    step = tf.function(gan.train_step, jit_compile=True, autograph=False)

    @tf.function(autograph=False)
    def run_steps(count: tf.Tensor) -> tf.Tensor:
        return tf.while_loop(
            lambda index, _: index < count,
            lambda index, _: (index + 1, step(batch)["g_loss"]),
            (0, 0.0),
            parallel_iterations=1,
        )[1]

    count = int(step_count)
    return (
        count * run.config.batch_size / _time_median(lambda: run_steps(tf.constant(count)).numpy())
    )


def time_fit(run_dir: str, steps: str) -> float:
    """Return the images a second of `GAN.fit`, on a model like the run's."""
    import keras
    import tensorflow as tf

    from csagan_tf.models import GAN

    run, ends = Run.open(run_dir), []
    geometry: Geometry = run.geometry
    images = np.random.randint(0, 256, (640, *geometry.shape)).astype(np.uint8)
    labels = np.random.randint(0, 2, (640, geometry.num_labels)).astype(np.float32)
    data = tf.data.Dataset.from_tensor_slices((images, labels)).repeat()
    callback = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: ends.append(time.time())
    )
    batches = data.batch(run.config.batch_size).take(int(steps))
    GAN(run.config, geometry).fit(batches, callbacks=[callback], verbose=0)
    return run.config.batch_size / float(np.median(np.diff(ends)))


def _time_median(function: Callable[[], object]) -> float:
    function()
    return statistics.median(timeit.repeat(function, number=1, repeat=7))


def _time_counts(few: Callable[[int], object], many: Callable[[int], object]) -> list[float]:
    one, block, total = COUNTS
    return [
        _time_median(lambda: few(one)),
        _time_median(lambda: few(block)),
        timeit.timeit(lambda: many(total), number=1),
    ]


def time_python(run_dir: str) -> list[float]:
    """Return the seconds for each of `COUNTS` images."""
    sampler = csagan_tf.load(run_dir)
    z, labels = np.random.randn(64, LATENT_DIM), np.zeros((64, len(sampler.label_names)))
    return _time_counts(
        lambda n: sampler.generate(z[:n], labels[:n]), lambda n: sampler.sample(num=n)
    )


def time_saved_model(path: str) -> list[float]:
    import tensorflow as tf

    model = tf.saved_model.load(path)
    labels = len(model.signatures["label_names"]()["label_names"])

    def serve_images(count: int) -> None:
        for start in range(0, count, SERVED_BATCH):
            z = tf.random.normal([min(SERVED_BATCH, count - start), LATENT_DIM])
            model.signatures["serving_default"](z=z, condition=tf.zeros([len(z), labels]))

    return _time_counts(serve_images, serve_images)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
