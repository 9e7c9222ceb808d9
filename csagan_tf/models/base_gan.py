"""The rest of `keras.Model`, for a GAN: each method works, or raises the reason."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn, override

import keras
import numpy as np
import tensorflow as tf

from csagan_tf import migrations
from csagan_tf.config import LATENT_DIM, Config, Geometry
from csagan_tf.data.balancing import compute_repeat_counts
from csagan_tf.errors import UserError
from csagan_tf.labels import Labels
from csagan_tf.layers import dot_product
from csagan_tf.layers.cpu import portability
from csagan_tf.models import batch, dataset_statistics
from csagan_tf.models.callbacks import OWN_OPTIMIZERS, prepare_callbacks
from csagan_tf.models.ema import GeneratorEMA
from csagan_tf.models.latent_encoder import Examples
from csagan_tf.snapshot import Snapshot

REPORTED = ("d_loss", "g_loss", "d_real", "d_fake")


class BaseGAN(keras.Model):
    """The base of `GAN`. Whatever reads the EMA generator first brings it up to date."""

    ema: GeneratorEMA

    def __init__(
        self,
        config: Config,
        geometry: Geometry,
        label_names: Sequence[str],
        label_groups: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        if config.precision != "auto":
            kwargs["dtype"] = config.precision
        super().__init__(**kwargs)
        self.config, self.geometry, count = config, geometry, geometry.num_labels
        names = tuple(map(str, label_names if len(label_names) else range(count)))
        if len(names) != count:
            raise UserError(f"`label_names` must have {count} names. Received: {len(names)}")
        # Until it sees data, it takes the labels for classes of equal size.
        rows = np.eye(max(count, 1), count, dtype=np.uint8)
        self.labels = Labels(names, rows, np.ones(len(rows), np.int64), tuple(label_groups))
        self._means = [keras.metrics.Mean(name, dtype="float32") for name in REPORTED]

    # Training.

    @override
    def compile(
        self,
        optimizer: Any = None,
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        """Optional. It takes `run_eagerly`, `steps_per_execution` and `jit_compile`."""
        if any(value is not None for value in (optimizer, loss, loss_weights)):
            raise UserError(f"`compile` takes no optimizer or loss. {OWN_OPTIMIZERS}")
        if metrics or weighted_metrics:
            raise UserError(
                "`compile` takes no metrics, since a generated image has no right answer to be "
                "compared with. Score a model with `csagan_tf.evaluate`."
            )
        super().compile(None, None, None, None, None, *args, **kwargs)

    @override
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """`keras.Model.fit`, on arrays, a batched `tf.data.Dataset` or a `PyDataset`.

        It first reads the data once, to check it and to count its labels.
        """
        names = ("validation_split", "validation_data", "shuffle", "class_weight", "sample_weight")
        kwargs |= zip((*names, "initial_epoch", "steps_per_epoch"), args, strict=False)
        if kwargs.get("class_weight") is not None or kwargs.get("sample_weight") is not None:
            raise UserError(batch.NO_WEIGHTS)
        callbacks = prepare_callbacks(callbacks)
        if dataset_statistics.is_batched(x):
            kwargs.setdefault("shuffle", False)
        else:
            batch_size = batch_size or self.config.batch_size
        self.adapt(x, y, (kwargs.get("steps_per_epoch") or 0) * epochs)
        history = super().fit(x, y, batch_size, epochs, verbose, callbacks, **kwargs)
        self.calibrate()
        return history

    def adapt(self, x: Any, y: Any = None, steps: int = 0) -> None:
        """Read the data, and load the weights of `init_from`. Call it before your own loop.

        It takes `fit`'s data. Of infinite data, it reads `steps` batches.
        """
        from csagan_tf.training import transfer  # It reads run directories, and imports the GAN.

        labels, images, rows = dataset_statistics.scan_dataset(x, y, self.geometry, steps)
        if compute_repeat_counts(labels, self.config.balance).max() > 1:
            raise UserError(
                f"balance={self.config.balance} oversamples these unequal classes, which only "
                "`csagan_tf.train` does. Use that, or give `configure` balance=0."
            )
        labels = dataclasses.replace(labels, names=self.labels.names, groups=self.labels.groups)
        examples = self.adapt_to_examples(labels, images, rows)
        if not self.step.numpy():
            transfer.initialize_from_parent(self, examples)
        else:
            self.ema.calibrated_step = -1  # The labels may have changed.

    def adapt_to_examples(
        self, labels: Labels, images: np.ndarray, rows: np.ndarray
    ) -> Examples | None:
        """Fit to all the data's `labels`, and to some random `images` with their `rows`.

        After the first step, only `labels` is used. Returns a latent encoder's examples, if any.
        """
        raise NotImplementedError

    def update_metrics(self, *values: tf.Tensor) -> dict[str, tf.Tensor]:
        """Add a step's `REPORTED` values to the means that `evaluate` gives, and return them."""
        results = dict(zip(REPORTED, map(tf.reduce_mean, values), strict=True))
        for mean in self._means:
            mean.update_state(results[mean.name])
        return results

    @property
    def metrics(self) -> list[keras.metrics.Metric]:
        return list(self._means)

    @override
    def compute_loss(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError(f"`compute_loss` has no single loss to return. {OWN_OPTIMIZERS}")

    @override
    def add_loss(self, loss: Any) -> NoReturn:
        raise UserError(f"`add_loss` has no single loss to add to. {OWN_OPTIMIZERS}")

    # Generating.

    def set_labels(self, labels: Labels) -> None:
        self.labels = labels
        self.ema.set_label_distribution(labels)

    def calibrate(self, labels: Any = None) -> None:
        """Bring the EMA generator's statistics up to date. The GAN does so when it must.

        With `labels` `[N,K]`, they are measured for those rows instead of the training data's.
        """
        with tf.init_scope():
            self.ema.update_statistics(int(self.step.numpy()), labels)

    def __call__(self, *args: Any, **kwargs: Any) -> tf.Tensor:
        self.calibrate()
        updates = []
        if tf.inside_function() and not tf.__internal__.get_enclosing_xla_context():
            # Python enters a `tf.function` only once, and it may be called after more training.
            is_stale = self.step.value != self.ema.calibrated_step
            updates = [tf.cond(is_stale, self._calibrate_in_graph, lambda: tf.constant(0))]
        with tf.control_dependencies(updates):
            return super().__call__(*args, **kwargs)

    def _calibrate_in_graph(self) -> tf.Tensor:
        def update_statistics(step: tf.Tensor) -> int:
            # Calling a `tf.function` here would deadlock a thread pool of one.
            self.ema.update_statistics(int(step), eager=True)
            return 0

        return tf.py_function(update_statistics, [self.step.value], tf.int32)

    @override
    def call(self, z: Any, condition: Any = None, training: bool | None = None) -> tf.Tensor:
        """Return the EMA generator's images, from -1 to 1. `z` may be `[z, condition]`."""
        if isinstance(z, (tuple, list)):
            z, condition = z
        if not z.shape.is_compatible_with([None, LATENT_DIM]):
            raise UserError(f"`z` must have shape [N,{LATENT_DIM}]. Received: {z.shape}")
        rows = batch.encode_labels(condition, tf.shape(z)[0], self.geometry)
        return self.averaged(z, rows, training=False)

    @override
    def compute_output_shape(self, z_shape: Any, condition_shape: Any = None) -> tuple[Any, ...]:
        count = z_shape[0][0] if isinstance(z_shape[0], (tuple, list)) else z_shape[0]
        return (count, *self.geometry.shape)

    @override
    def make_predict_function(self, force: bool = False) -> None:
        self.calibrate()  # Each `predict` comes by here, while only the first one traces `call`.
        super().make_predict_function(force)

    # Saving.

    def create_snapshot(self) -> Snapshot:
        """Return the EMA generator as it is now, with its settings and its labels."""
        self.calibrate()
        weights = {name: w.numpy() for name, w in self.averaged.get_named_weights().items()}
        return Snapshot(self.config, self.geometry, self.labels, weights, int(self.step.numpy()))

    @override
    def get_weights(self) -> list[np.ndarray]:
        self.calibrate()
        return super().get_weights()

    @override
    def get_state_tree(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        self.calibrate()
        return super().get_state_tree(*args, **kwargs)

    @override
    def save_own_variables(self, store: Any) -> None:
        self.calibrate()  # Keras saves a model's own variables before those of its layers.
        super().save_own_variables(store)

    @override
    def set_weights(self, weights: Sequence[np.ndarray]) -> None:
        super().set_weights(weights)
        self.ema.calibrated_step = int(self.step.numpy())

    @override
    def set_state_tree(self, state_tree: dict[str, Any]) -> None:
        super().set_state_tree(state_tree)
        self.ema.calibrated_step = int(self.step.numpy())

    @override
    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(store)
        self.ema.calibrated_step = int(self.step.numpy())

    @override
    def save_assets(self, directory: str) -> None:
        rows, counts = self.labels.combinations, self.labels.counts
        np.savez_compressed(Path(directory, "labels.npz"), combinations=rows, counts=counts)

    @override
    def load_assets(self, directory: str) -> None:
        with np.load(Path(directory, "labels.npz")) as arrays:
            self.set_labels(dataclasses.replace(self.labels, **arrays))

    @override
    def get_config(self) -> dict[str, Any]:
        values = dict(config=vars(self.config), geometry=dataclasses.astuple(self.geometry))
        return values | dict(
            settings_version=migrations.SETTINGS_VERSION,
            label_names=self.labels.names,
            label_groups=self.labels.groups,
            name=self.name,
            trainable=self.trainable,
            dtype=self.dtype_policy.name,
        )

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> BaseGAN:
        rest = keras.saving.deserialize_keras_object(config)
        # Files without a version are from the settings versions 2 to 5.
        stored = migrations.migrate_settings(rest.pop("config"), rest.pop("settings_version", 2))
        rest.setdefault("label_groups", migrations.infer_label_groups(rest["label_names"]))
        return cls(Config(**stored), Geometry(*rest.pop("geometry")), **rest)

    @override
    def get_compile_config(self) -> dict[str, Any]:
        return dict(run_eagerly=self.run_eagerly, steps_per_execution=self.steps_per_execution)

    @override
    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**config)

    @override
    def save(self, filepath: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        if Path(filepath).suffix in (".h5", ".hdf5"):
            raise UserError("The old HDF5 format can't hold a subclassed model. Save a .keras.")
        super().save(filepath, *args, **kwargs)

    @override
    def export(self, filepath: Any, format: str = "tf_saved_model", **kwargs: Any) -> None:
        """Write the EMA generator as a SavedModel with the endpoint `serve(z, condition)`."""
        if format != "tf_saved_model":
            raise UserError(f"For format={format!r}, use `csagan_tf.load(gan).export`.")
        self.calibrate()
        widths = dict(z=LATENT_DIM, condition=self.geometry.num_labels)
        inputs = [tf.TensorSpec([None, width], name=name) for name, width in widths.items()]
        with portability.use_portable_ops(dot_product.attend_per_example):
            self.averaged.export(filepath, **{"input_signature": inputs, **kwargs})

    @override
    def quantize(self, *_: Any, **__: Any) -> NoReturn:
        raise UserError("Keras can't quantize convolutions, which are most of this model.")
