"""The HTTP server of `explore`. The client is in `page/`."""

import functools
import logging
import os
import socket
from pathlib import Path

import flask
from werkzeug.serving import BaseWSGIServer, make_server

from csagan_tf.errors import UserError, format_option
from csagan_tf.inference.explore.handlers import ExploreService
from csagan_tf.inference.explore.model_info import Message
from csagan_tf.inference.explore.reloader import CheckpointReloader
from csagan_tf.inference.explore.uploads import UnknownUploadError, UploadStore
from csagan_tf.inference.model import Model
from csagan_tf.options import ModelSourceOptions

CONTENT_SECURITY_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"
# `mimetypes` reads the Windows registry, where .js may be text/plain. Browsers reject such modules.
MIME_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
MAX_UPLOAD_BYTES = 32 * 2**20


def create_app(model: Model, source: ModelSourceOptions, pretrained_dir: str = "") -> flask.Flask:
    create_service = functools.partial(
        ExploreService, source=source, uploads=UploadStore(), pretrained_dir=pretrained_dir
    )
    reloader = CheckpointReloader(model, source.checkpoint, create_service)
    app = flask.Flask(__name__, static_folder=None)
    # The host check prevents DNS rebinding.
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=MAX_UPLOAD_BYTES)

    @app.get("/")
    @app.get("/<name>")
    def send_page_file(name: str = "index.html") -> flask.Response:
        mimetype = MIME_TYPES.get(Path(name).suffix)
        return flask.send_from_directory("page", name, mimetype=mimetype)

    @app.get("/model")
    def get_model_info() -> Message:
        reloader.reload_if_changed()
        service = reloader.service
        is_training = bool(reloader.run_dir) and service.model.step < service.model.config.steps
        return service.model_info | dict(is_training=is_training, max_upload=MAX_UPLOAD_BYTES)

    @app.post("/<any(grid, sample, edit):view>")
    def render_view(view: str) -> Message:
        return getattr(reloader.service, f"render_{view}")(flask.request.get_json())

    @app.put("/upload")  # A browser lets another site POST a plain body, but not PUT one.
    def store_upload() -> Message:
        return reloader.service.store_upload(flask.request.get_data())

    for error_type in (ValueError, LookupError, TypeError, AttributeError):
        app.register_error_handler(error_type, lambda error: (dict(error=str(error)), 400))
    app.register_error_handler(UnknownUploadError, lambda error: (dict(error=str(error)), 410))
    size_error = dict(error=f"An image must be at most {MAX_UPLOAD_BYTES >> 20} MB.")
    app.register_error_handler(413, lambda _: (size_error, 413))

    @app.after_request
    def add_security_headers(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
        return response

    return app


def create_server(
    model: Model, source: ModelSourceOptions, port: int, pretrained_dir: str = ""
) -> BaseWSGIServer:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise UserError(f"Can't listen on {format_option('port', port)}: {cause}.") from None
    with listener:
        app = create_app(model, source, pretrained_dir)
        return make_server("127.0.0.1", port, app, threaded=True, fd=listener.fileno())
