"""`--import_module`, which every command takes."""

import dataclasses
import importlib
import os
import sys
from collections.abc import Sequence

from csagan_tf.errors import UserError
from csagan_tf.settings import Settings, define_setting
from csagan_tf.utils import paths, runtime


@dataclasses.dataclass(frozen=True, kw_only=True)
class ImportOptions(Settings):
    """Your own networks and losses."""

    import_module: Sequence[str] = define_setting(
        (), "A module or a .py file that registers them with Keras. Not valid in a flagfile."
    )


def import_modules(names: Sequence[str]) -> None:
    for name in names:
        runtime.start_tensorflow()
        path = paths.expand_path(name)
        directory, module = (path.parent, path.stem) if path.suffix == ".py" else (os.curdir, name)
        sys.path.insert(0, os.path.abspath(directory))
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise UserError(f"Can't import --import_module={name}: {error}.") from None
        finally:
            sys.path.remove(os.path.abspath(directory))
