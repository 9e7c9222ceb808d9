"""Show where selected pixels attend.

Example: csagan attention --run_dir=runs/faces --condition=Eyeglasses --points='22,27;32,48'
"""

from csagan_tf.commands.common import load_model_from_flags
from csagan_tf.commands.flags import ParsedFlags
from csagan_tf.inference.options import AttentionOptions
from csagan_tf.options import LatentOptions, ModelSourceOptions

FLAGS = (ModelSourceOptions, AttentionOptions, LatentOptions)


def run_command(flags: ParsedFlags) -> None:
    model, settings = load_model_from_flags(flags)
    output = settings.pop("output", AttentionOptions.output)
    print(f"Wrote {model.attention(**settings).save(output)}")
