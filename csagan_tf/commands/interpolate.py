"""Interpolate between two seeds, or between two conditions.

Example: csagan interpolate --run_dir=runs/faces --condition=Smiling=0 --to_condition=Smiling
Example: csagan interpolate --weights=flowers --to_seed=1,2,3 --output=loop.mp4
"""

from csagan_tf.commands.common import load_model_from_flags
from csagan_tf.commands.flags import ParsedFlags
from csagan_tf.inference.options import InterpolationOptions
from csagan_tf.options import LatentOptions, ModelSourceOptions

FLAGS = (ModelSourceOptions, InterpolationOptions, LatentOptions)


def run_command(flags: ParsedFlags) -> None:
    model, settings = load_model_from_flags(flags)
    output = settings.pop("output", InterpolationOptions.output)
    print(f"Wrote {model.write_interpolation(output, **settings)}")
