"""One module a command. Its docstring is its help, `FLAGS` its settings, and `run` its work.

They import TensorFlow only inside `run`, so that help and mistakes are answered at once.
"""

from csagan_tf.commands import (
    attention,
    augment,
    compare,
    edit,
    evaluate,
    explore,
    export,
    inspect,
    interpolate,
    sample,
    train,
)

MODULES = [train, inspect, sample, edit, augment, evaluate, compare]
MODULES += [attention, interpolate, export, explore]
COMMANDS = {module.__name__.rpartition(".")[2]: module for module in MODULES}
