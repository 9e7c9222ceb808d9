"""Looks up a generator, discriminator, attention layer or loss by the name in a setting."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from csagan_tf.errors import UnregisteredComponentError, UserError, format_option, on_command_line
from csagan_tf.models import losses


def get_component(setting: str, name: str, built_in: Mapping[str, Any], base: type = object) -> Any:
    """Return a built-in component, or one that is registered with Keras. Nothing is imported."""
    component = built_in.get(name) or keras.saving.get_registered_object(name)
    if component is None:
        remedy = " with --import_module=MODULE" if on_command_line.get() else ""
        raise UnregisteredComponentError(
            f"{format_option(setting, name)} is not registered with Keras. Decorate it with "
            f"`keras.saving.register_keras_serializable`, and import its module{remedy}."
        )
    if not issubclass(component if isinstance(component, type) else object, base):
        raise UserError(f"{format_option(setting, name)} must be a subclass of {base.__name__}.")
    return component


def get_adversarial_loss(name: str) -> Callable[[tf.Tensor, tf.Tensor], losses.LossPair]:
    function = get_component("loss", name, losses.ADVERSARIAL_LOSSES)
    shapes = tf.nest.map_structure(lambda x: tuple(np.shape(x)), function(tf.ones(2), tf.zeros(2)))
    if shapes not in (((), ()), [(), ()]):
        raise UserError(
            f"{format_option('loss', name)} must return two scalars, `(d_loss, g_loss)`. Received "
            f"the shapes {shapes}, for two real and two generated scores."
        )
    return function
