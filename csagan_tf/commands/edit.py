"""Change the labels of a real image, and keep the rest of it.

Example: csagan edit --run_dir=runs/faces --image=me.jpg --to_condition=Smiling
"""

from csagan_tf.commands.common import load_model_from_flags
from csagan_tf.commands.flags import ParsedFlags
from csagan_tf.inference.options import EditOptions
from csagan_tf.options import ModelSourceOptions

FLAGS = (ModelSourceOptions, EditOptions)


def run_command(flags: ParsedFlags) -> None:
    model, settings = load_model_from_flags(flags)
    options = EditOptions(**settings)
    model.edit(**vars(options))
    print(f"Wrote {options.output}")
