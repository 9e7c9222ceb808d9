"""Serve a page, on this machine only, to browse samples and edit images.

Example: csagan explore --weights=flowers
Example: csagan explore --run_dir=runs/faces
"""

import dataclasses

from csagan_tf.commands.common import load_model_from_flags
from csagan_tf.commands.flags import ParsedFlags
from csagan_tf.inference.options import PRETRAINED_DIR_HELP
from csagan_tf.options import ModelSourceOptions
from csagan_tf.settings import Overrides, Settings, define_setting
from csagan_tf.utils import runtime


@dataclasses.dataclass(frozen=True, kw_only=True)
class ServerOptions(Settings):
    """The server."""

    port: int = define_setting(8642, "The port on 127.0.0.1; 0 takes any free one.", 0, 65535)
    pretrained_dir: str = define_setting("", PRETRAINED_DIR_HELP)


FLAGS = (ModelSourceOptions, ServerOptions)


def run_command(flags: ParsedFlags) -> None:
    model, settings = load_model_from_flags(flags)
    runtime.start_tensorflow()
    from csagan_tf.inference.explore import server

    source = Overrides(ModelSourceOptions, flags).apply_to()
    http_server = server.create_server(model, source, **vars(ServerOptions(**settings)))
    print(f"Open http://127.0.0.1:{http_server.port}/ in a browser. Ctrl-C stops it.", flush=True)
    http_server.serve_forever()
