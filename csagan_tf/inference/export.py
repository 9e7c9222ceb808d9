"""Writes a generator in the export formats. All but `weights` run without this package."""

import functools
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from csagan_tf.config import LATENT_DIM
from csagan_tf.inference.label_completion import complete_from_latents
from csagan_tf.inference.sampler import Sampler, load_generator
from csagan_tf.labels import ANY
from csagan_tf.layers import SelfAttention, dot_product
from csagan_tf.layers.cpu import portability
from csagan_tf.runs import weights_file
from csagan_tf.snapshot import Snapshot
from csagan_tf.utils import outputs, runtime, signals

OPSET = 17
FLOAT16_CHECK_COUNT = 64
type Outputs = dict[str, tf.Tensor]


def cast_to_float16_if_safe(snapshot: Snapshot, sampler: Sampler) -> Snapshot:
    """Return `snapshot` in float16, unless that changes a pixel by more than one grey level."""
    rounded = weights_file.cast_to_float16(snapshot)
    generator = load_generator(rounded)
    for inputs in sampler.iterate_inputs(sampler.parse_condition(None), FLOAT16_CHECK_COUNT, 0):
        if not np.all(abs(generator(*inputs) - sampler.generator(*inputs)) <= 1 / 127.5):
            return snapshot
    return rounded


def get_input_specs(sampler: Sampler) -> list[tf.TensorSpec]:
    sizes = dict(z=LATENT_DIM, condition=len(sampler.label_names))
    return [tf.TensorSpec([None, size], name=name) for name, size in sizes.items()]


def _complete_and_render(sampler: Sampler, z: tf.Tensor, condition: tf.Tensor) -> Outputs:
    labels = complete_from_latents(sampler.labels, condition, z)
    return {"images": sampler.render_images(z, labels), "labels": labels}


def _write_saved_model(sampler: Sampler, path: Path) -> None:
    def render_images(z: tf.Tensor, condition: tf.Tensor) -> Outputs:
        labels = tf.cond(  # Completion takes memory for each pair of an image and a training row.
            tf.reduce_any(condition == ANY),
            lambda: complete_from_latents(sampler.labels, condition, z),
            lambda: condition,
        )
        return {"images": sampler.render_images(z, labels)}

    def sample_images(seed: tf.Tensor, count: tf.Tensor, condition: tf.Tensor) -> Outputs:
        z, labels = sampler.sample_inputs(seed, 0, count, condition)
        return {"images": sampler.render_images(z, labels), "condition": labels}

    sample_specs = [
        tf.TensorSpec([], tf.int64, "seed"),
        tf.TensorSpec([], tf.int32, "count"),
        tf.TensorSpec([len(sampler.label_names)], tf.int32, "condition"),
    ]
    functions = dict(
        serving_default=(render_images, get_input_specs(sampler)),
        complete=(functools.partial(_complete_and_render, sampler), get_input_specs(sampler)),
        sample=(sample_images, sample_specs),
        label_names=(lambda: {"label_names": tf.constant(sampler.label_names, tf.string)}, []),
    )
    signatures = {
        name: tf.function(function, specs, autograph=False).get_concrete_function()
        for name, (function, specs) in functions.items()
    }
    module = tf.Module()
    module.weights = list(signatures["serving_default"].variables)
    with outputs.create_directory_atomic(path, "an export") as directory:
        tf.saved_model.save(module, str(directory), signatures)


def export_saved_model(sampler: Sampler, path: Path) -> None:
    # Attention per example bounds the memory at any batch size.
    with portability.use_portable_ops(dot_product.attend_per_example):
        _write_saved_model(sampler, path)


def export_litert(snapshot: Snapshot, path: Path) -> None:
    """Write every signature but `sample`, in built-in operators only."""
    sampler = Sampler.from_snapshot(snapshot)
    for layer in sampler.generator.get_layers_by_type(SelfAttention):
        # The converter folds `value * 0` into a constant with batch size 1, which fails at run
        # time for any other. This value changes no pixel.
        layer.gamma.assign(layer.gamma.numpy() or 1e-30)
    with (
        signals.raise_on_termination(),
        tempfile.TemporaryDirectory() as directory,
        portability.use_portable_ops(dot_product.attend_batched),
        runtime.suppress_native_stderr(),
    ):
        _write_saved_model(sampler, Path(directory, "model"))
        converter = tf.lite.TFLiteConverter.from_saved_model(
            f"{directory}/model", ["serving_default", "complete", "label_names"]
        )
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        model = converter.convert()
    with outputs.open_atomic(path) as file:
        file.write(model + outputs.MARKER.encode())  # A flatbuffer ignores trailing bytes.


def convert_to_onnx(function: Callable[..., Outputs], specs: Sequence[tf.TensorSpec]) -> Any:
    """Return the `onnx.ModelProto` of `function`."""
    import tf2onnx

    traceable = tf.function(function, autograph=False)
    with portability.use_portable_ops(dot_product.attend_batched), runtime.suppress_native_stderr():
        return tf2onnx.convert.from_function(traceable, specs, opset=OPSET)[0]


def export_onnx(sampler: Sampler, path: Path) -> None:
    """Write the `complete` signature, with the label names as metadata."""
    model = convert_to_onnx(
        functools.partial(_complete_and_render, sampler), get_input_specs(sampler)
    )
    model.graph.output.sort(key=lambda output: output.name)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "N"
    model.metadata_props.add(key="label_names", value=json.dumps(sampler.label_names))
    model.doc_string = outputs.format_marker("an export")
    with outputs.open_atomic(path) as file:
        file.write(model.SerializeToString())
