"""The frozen Inception graph of 2015, which published FIDs use, adapted to run in batches."""

import gzip
import hashlib
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pooch
import tensorflow as tf
from google.protobuf.message import DecodeError

from csagan_tf.errors import UserError, format_option
from csagan_tf.pretrained.hub import TIMEOUT_SECONDS, WeightsUnavailableError
from csagan_tf.utils.progress_bars import TransientProgressBar

ARCHIVE, MEMBER = "inception-2015-12-05.tgz", "classify_image_graph_def.pb"
URL = f"https://storage.googleapis.com/download.tensorflow.org/models/image/imagenet/{ARCHIVE}"
ARCHIVE_SHA256 = "f6b539e07358fc4622efdd40cdb5577672c46cd416bbfccf9d4d2438f9b93a1c"
GRAPH_SHA256 = "009d6814d1bc560d4e7b236e170e9b2d5ca6f4b57bd8037f6db05776204415c6"
INPUT, OUTPUT = "ExpandDims", "pool_3"
CORRUPTION_ERRORS = (
    *(tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError),  # In the archive.
    *(DecodeError, KeyError, TypeError, ValueError, tf.errors.OpError),  # In the graph.
)
type GraphDef = tf.compat.v1.GraphDef


def download_archive(directory: Path) -> Path:
    """Return the verified archive in `directory`, downloading it if it is missing or corrupt."""
    remedy = f"Give a copy as {format_option('inception2015')}."
    try:
        with TransientProgressBar(desc=ARCHIVE, total=1, unit="B", unit_scale=True) as bar:
            download = pooch.HTTPDownloader(progressbar=bar, timeout=TIMEOUT_SECONDS)
            return Path(
                pooch.retrieve(URL, f"sha256:{ARCHIVE_SHA256}", ARCHIVE, directory, None, download)
            )
    except OSError as error:
        raise WeightsUnavailableError(
            f"Can't fetch {URL} ({type(error).__name__}). {remedy}"
        ) from None
    except ValueError:
        raise UserError(
            f"The download from {URL} has the wrong SHA-256 checksum, and was discarded. {remedy}"
        ) from None


def load_graph(path: Path) -> tuple[Callable[[tf.Tensor], tf.Tensor], str]:
    """Read a `.pb` or its `.tgz`. Return its function and the graph's checksum.

    Inside a `tf.function`, it maps float32 `[N,H,W,3]` from 0 to 255 to features `[N,2048]`.
    """
    try:
        content = _read_graph_bytes(path)
        graph = _upgrade_graph(tf.compat.v1.GraphDef.FromString(content))

        def apply_graph(images: tf.Tensor) -> tf.Tensor:
            (pooled,) = tf.graph_util.import_graph_def(graph, {INPUT: images}, [f"{OUTPUT}:0"])
            return tf.squeeze(pooled, [1, 2])

        tf.compat.v1.wrap_function(apply_graph, [tf.TensorSpec([2, 16, 16, 3])])  # Checks every op.
    except CORRUPTION_ERRORS as error:
        raise UserError(
            f"{path} is not the 2015 Inception graph ({error!r}). Fetch {URL}."
        ) from None
    return apply_graph, hashlib.sha256(content).hexdigest()


def _read_graph_bytes(path: Path) -> bytes:
    if path.suffix == ".pb":
        return path.read_bytes()
    with tarfile.open(path) as archive:
        member = archive.extractfile(MEMBER)
        return member.read() if member else b""


def _upgrade_graph(old: GraphDef) -> GraphDef:
    """Return the part from `INPUT` to `OUTPUT`, in current ops and for any batch size."""
    nodes, new = {node.name: node for node in old.node}, tf.compat.v1.GraphDef()
    _add_node(new, INPUT, "Placeholder").attr["dtype"].type = tf.float32.as_datatype_enum
    pending, visited = [OUTPUT], {INPUT}
    while pending:
        if (name := pending.pop()) in visited:
            continue
        visited.add(name)
        node = nodes[name]
        # Control inputs only run CheckNumerics, which would keep layers from being fused.
        inputs = [source.removesuffix(":0") for source in node.input if source[0] != "^"]
        if node.op == "BatchNormWithGlobalNormalization":  # Removed in GraphDef version 9.
            statistics = (tf.make_ndarray(nodes[i].attr["value"].tensor) for i in inputs[1:])
            _add_batch_norm(new, node, *statistics)
            pending.append(inputs[0])
        else:
            copy = _add_node(new, name, node.op, *inputs)
            for key in node.attr.keys() - {"_output_shapes"}:  # Those fix the batch at one.
                copy.attr[key].CopyFrom(node.attr[key])
            pending += inputs
    return new


def _add_node(graph: GraphDef, name: str, op: str, *inputs: str) -> tf.compat.v1.NodeDef:
    return graph.node.add(name=name, op=op, input=inputs)


def _add_batch_norm(
    graph: GraphDef,
    node: tf.compat.v1.NodeDef,
    mean: np.ndarray,
    variance: np.ndarray,
    beta: np.ndarray,
    gamma: np.ndarray,
) -> None:
    """Add a product and a sum instead of `node`. TensorFlow folds both into the convolution."""
    gain = gamma if node.attr["scale_after_normalization"].b else 1
    scale = gain / np.sqrt(variance + node.attr["variance_epsilon"].f)
    source, float32 = node.input[0], tf.float32.as_datatype_enum
    for name, op, value in [
        (f"{node.name}/scaled", "Mul", scale),
        (node.name, "BiasAdd", beta - mean * scale),
    ]:
        constant = _add_node(graph, f"{name}/by", "Const")
        constant.attr["dtype"].type = float32
        constant.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value, tf.float32))
        _add_node(graph, name, op, source, constant.name).attr["T"].type = float32
        source = name
