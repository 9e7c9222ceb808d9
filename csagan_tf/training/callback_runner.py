"""Calls a user's Keras callbacks from the training loop, as `fit` would."""

from typing import Any

import keras

from csagan_tf.models import GAN
from csagan_tf.models.callbacks import prepare_callbacks


class CallbackRunner:
    """An epoch is `epoch_steps` steps. The last one of a call may be shorter."""

    def __init__(self, gan: GAN, callbacks: Any, epoch_steps: int) -> None:
        self.is_active, self._epoch_steps, self._is_in_epoch = bool(callbacks), epoch_steps, False
        self._callbacks = keras.callbacks.CallbackList(
            prepare_callbacks(callbacks), model=gan, steps=epoch_steps, verbose=0
        )
        gan.stop_training = False
        self._callbacks.on_train_begin()

    def begin_step(self, step: int) -> None:
        if not self._is_in_epoch:
            self._is_in_epoch = True
            self._callbacks.on_epoch_begin(step // self._epoch_steps)
        self._callbacks.on_train_batch_begin(step % self._epoch_steps)

    def end_step(self, step: int, values: dict[str, float]) -> None:
        """`step` counts the completed steps."""
        self._callbacks.on_train_batch_end((step - 1) % self._epoch_steps, dict(values))
        if step % self._epoch_steps == 0:
            self._end_epoch(step)

    def end_training(self, step: int, values: dict[str, float]) -> None:
        if self._is_in_epoch:
            self._end_epoch(step)
        self._callbacks.on_train_end(values)

    def _end_epoch(self, step: int) -> None:
        self._is_in_epoch = False
        self._callbacks.on_epoch_end((step - 1) // self._epoch_steps, {})
