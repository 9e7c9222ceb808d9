"""Loads the trained model that a command's flags name."""

import csagan_tf
from csagan_tf.commands.flags import ParsedFlags
from csagan_tf.errors import UserError
from csagan_tf.options import ModelSourceOptions
from csagan_tf.settings import Overrides


def load_model_from_flags(flags: ParsedFlags) -> tuple[csagan_tf.Model, ParsedFlags]:
    """Return the model, and the flags that are not `ModelSourceOptions`."""
    options = Overrides(ModelSourceOptions, flags).apply_to()
    if bool(options.run_dir) == bool(options.weights):
        received = "both" if options.run_dir else "neither"
        raise UserError(f"Give exactly one of --run_dir and --weights. Received: {received}.")
    settings = {name: value for name, value in flags.items() if name not in vars(options)}
    return csagan_tf.load(options.source, options.checkpoint), settings
