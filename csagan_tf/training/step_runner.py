"""Many training steps in one traced call on the run's devices, fed from the cache."""

from typing import Any

import tensorflow as tf

from csagan_tf.data import pipeline
from csagan_tf.data.cache import CachedDataset
from csagan_tf.errors import TrainingError, UserError, format_option
from csagan_tf.models import GAN
from csagan_tf.training.distributed.workers import translate_collective_errors


class StepRunner:
    def __init__(self, gan: GAN, data: CachedDataset, xla: bool) -> None:
        strategy, config = gan.distribute_strategy, gan.config
        replicas, first_step = strategy.num_replicas_in_sync, int(gan.step.numpy())
        if config.batch_size % replicas:
            raise UserError(
                f"{format_option('batch_size', config.batch_size)} must be a multiple of "
                f"{replicas}, the number of devices."
            )

        def create_input(worker: tf.distribute.InputContext) -> tf.data.Dataset:
            shard = (worker.input_pipeline_id, worker.num_input_pipelines)
            batches = pipeline.create_dataset(data, config, first_step, shard)
            if replicas > 1:  # The strategy prefetches to its devices.
                return batches.rebatch(config.batch_size // replicas, True)
            if gpus := tf.config.list_logical_devices("GPU"):
                return batches.apply(tf.data.experimental.prefetch_to_device(gpus[0].name, 4))
            return batches

        update = gan.train_step
        update = tf.function(update, jit_compile=True, autograph=False) if xla else update

        def run_step(batches: Any) -> tf.Tensor:
            values = strategy.run(update, args=(next(batches),))
            self._names = list(values)
            return tf.stack([strategy.reduce("mean", value, None) for value in values.values()])

        def run_steps(batches: Any, count: tf.Tensor) -> tf.Tensor:
            return tf.while_loop(
                lambda index, _: index < count,
                lambda index, _: (index + 1, run_step(batches)),
                (0, tf.zeros(0)),
                (tf.TensorShape([]), tf.TensorShape([None])),
                parallel_iterations=1,
            )[1]

        self._batches = iter(strategy.distribute_datasets_from_function(create_input))
        self._run_steps = tf.function(run_steps, autograph=False).get_concrete_function(
            self._batches, tf.TensorSpec([], tf.int32)
        )

    @translate_collective_errors()
    def __call__(self, count: int) -> dict[str, float]:
        """Run `count` steps, and return the values of the last one."""
        try:
            values = self._run_steps(self._batches, tf.constant(count))
            return dict(zip(self._names, values.numpy().tolist(), strict=True))
        except tf.errors.ResourceExhaustedError:
            settings = ", ".join(map(format_option, ("batch_size", "width", "image_size")))
            raise TrainingError(
                f"The device ran out of memory. Start a run with a lower {settings}, or with "
                f"{format_option('attention_pool', True)}."
            ) from None

    def close(self) -> None:
        """Stop the pipeline's thread, which would otherwise run Python during shutdown."""
        del self._run_steps, self._batches
