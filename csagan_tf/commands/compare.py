"""Compare runs in one table of settings and scores, or in one figure of curves.

Example: csagan compare runs/a runs/b runs/c --output=table.tex
"""

import csagan_tf
from csagan_tf.commands.flags import ParsedFlags
from csagan_tf.comparison.options import CompareOptions

FLAGS = (CompareOptions,)


def run_command(flags: ParsedFlags) -> None:
    print(csagan_tf.compare(*flags.pop("run_dirs", ()), **flags))
    if output := flags.get("output"):
        print(f"Wrote {output}")
