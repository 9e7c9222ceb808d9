"""Generate images.

Example: csagan sample --weights=flowers --condition=roses
Example: csagan sample --run_dir=runs/faces --condition=Male,Smiling=0 --output=men.png
"""

from csagan_tf.commands.common import load_model_from_flags
from csagan_tf.commands.flags import ParsedFlags
from csagan_tf.inference.options import SampleOptions
from csagan_tf.options import LatentOptions, ModelSourceOptions

FLAGS = (ModelSourceOptions, SampleOptions, LatentOptions)


def run_command(flags: ParsedFlags) -> None:
    model, settings = load_model_from_flags(flags)
    output = settings.pop("output", SampleOptions.output)
    total = model.write_samples(output, *settings.pop("condition", ()), **settings)
    print(f"Wrote {total:,} images to {output}")
