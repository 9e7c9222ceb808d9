"""Write a model as one weights file, or in a format that runs without this package.

Example: csagan export --run_dir=runs/faces --output=faces.safetensors
Example: csagan export --weights=flowers --output=flowers.html
"""

from csagan_tf.commands.common import load_model_from_flags
from csagan_tf.commands.flags import ParsedFlags
from csagan_tf.inference.options import ExportOptions
from csagan_tf.options import ModelSourceOptions

FLAGS = (ModelSourceOptions, ExportOptions)


def run_command(flags: ParsedFlags) -> None:
    model, settings = load_model_from_flags(flags)
    path = model.export(**settings)
    print(f"Wrote {path}\n{model.describe_export(ExportOptions(**settings).resolve_format())}")
