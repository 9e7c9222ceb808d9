"""What `fit` and `train` do to a user's Keras callbacks."""

import collections
from typing import Any, override

import keras

from csagan_tf.errors import UserError

OWN_OPTIMIZERS = (
    "The GAN has two optimizers and two losses of its own. Choose them in `configure`, with "
    "settings such as optimizer, g_lr, d_lr, lr_decay, loss and l1_weight."
)
NEED_AN_OPTIMIZER = (
    keras.callbacks.LearningRateScheduler,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.SwapEMAWeights,
)


class EpochMeans(keras.callbacks.Callback):
    """Replaces an epoch's logs, which Keras takes from its last step, with the steps' means."""

    @override
    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._totals, self._count = collections.Counter[str](), 0

    @override
    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._totals.update(logs)
        self._count += 1

    @override
    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        logs.update({name: total / self._count for name, total in self._totals.items()})


def prepare_callbacks(callbacks: Any) -> list[keras.callbacks.Callback]:
    callbacks = getattr(callbacks, "callbacks", keras.tree.flatten(callbacks or []))
    for callback in callbacks:
        if isinstance(callback, NEED_AN_OPTIMIZER):
            raise UserError(f"{type(callback).__name__} needs one optimizer. {OWN_OPTIMIZERS}")
        if not isinstance(callback, keras.callbacks.Callback):
            raise UserError(f"`callbacks` must hold Keras callbacks. Received: {callback!r}")
    return [EpochMeans(), *callbacks]
