"""A small mock of the 2015 Inception graph, with its names, its old ops and its version."""

import numpy as np
import tensorflow as tf

Value = tf.compat.v1.AttrValue
FLOAT = Value(type=tf.float32.as_datatype_enum)


class Builder:
    def __init__(self):
        self.graph, self.random = tf.compat.v1.GraphDef(), np.random.default_rng(0)

    def add_op(self, op, name, *inputs, **attributes):
        self.graph.node.add(name=name, op=op, input=inputs, attr=attributes)
        return name

    def add_constant(self, name, value, dtype=tf.float32):
        tensor = Value(tensor=tf.make_tensor_proto(value, dtype))
        return self.add_op("Const", name, value=tensor, dtype=Value(type=dtype.as_datatype_enum))

    def add_numerics_check(self, name, x):
        check = self.add_op(
            "CheckNumerics", f"{name}/CheckNumerics", x, T=FLOAT, message=Value(s=b"")
        )
        return self.add_op("Identity", f"{name}/control_dependency", x, f"^{check}", T=FLOAT)

    def add_conv(self, name, x, shape, stride=1, padding=b"SAME", scaled=False):
        kernel = self.add_constant(f"{name}/conv2d_params", self.random.normal(0, 0.3, shape))
        options = dict(T=FLOAT, strides=make_window(stride), padding=Value(s=padding))
        x = self.add_op("Conv2D", f"{name}/Conv2D", x, kernel, **options)
        statistics = [
            self.add_constant(f"{name}/batchnorm/{part}", self.random.uniform(low, high, shape[3]))
            for part, low, high in [
                ("moving_mean", -0.5, 0.5),
                ("moving_variance", 0.01, 0.9),
                ("beta", 0, 1),
                ("gamma", 1, 2),
            ]
        ]
        options = dict(variance_epsilon=Value(f=0.001), scale_after_normalization=Value(b=scaled))
        old = "BatchNormWithGlobalNormalization"
        x = self.add_op(old, f"{name}/batchnorm", x, *statistics, T=FLOAT, **options)
        return self.add_op("Relu", name, self.add_numerics_check(name, x), T=FLOAT)

    def add_pool(self, op, name, x, size, stride, padding):
        typed = dict(T=FLOAT) if op == "AvgPool" else {}  # MaxPool had no type then.
        options = dict(
            ksize=make_window(size), strides=make_window(stride), padding=Value(s=padding)
        )
        return self.add_op(op, name, self.add_numerics_check(name, x), **options, **typed)


def make_window(size):
    return Value(list=Value.ListValue(i=[1, size, size, 1]))


def build_mock_graph():
    """Like the real one, it starts from a JPEG, ends in a batch of one, and states no version."""
    b = Builder()
    jpeg = b.add_constant("DecodeJpeg/contents", b"", tf.string)
    x = b.add_op("DecodeJpeg", "DecodeJpeg", jpeg, channels=Value(i=3))
    x = b.add_op("Cast", "Cast", x, SrcT=Value(type=tf.uint8.as_datatype_enum), DstT=FLOAT)
    x = b.add_op(
        "ExpandDims", "ExpandDims", x, b.add_constant("ExpandDims/dim", 0, tf.int32), T=FLOAT
    )
    size = b.add_constant("ResizeBilinear/size", [35, 35], tf.int32)
    x = b.add_op("ResizeBilinear", "ResizeBilinear", x, size, T=FLOAT)
    x = b.add_op("Sub", "Sub", x, b.add_constant("Sub/y", 128), T=FLOAT)
    x = b.add_op("Mul", "Mul", x, b.add_constant("Mul/y", 1 / 128), T=FLOAT)
    x = b.add_conv("conv", x, (3, 3, 3, 8), 2, b"VALID")
    x = b.add_pool("MaxPool", "pool", x, 3, 2, b"VALID")
    mean = b.add_pool("AvgPool", "mixed/tower_2/pool", x, 3, 1, b"SAME")
    towers = [
        b.add_conv("mixed/conv", x, (1, 7, 8, 5), scaled=True),
        b.add_conv("mixed/tower_2/conv", mean, (1, 1, 8, 7)),
    ]
    axis = b.add_constant("mixed/join/concat_dim", 3, tf.int32)
    x = b.add_op("Concat", "mixed/join", axis, *towers, N=Value(i=2), T=FLOAT)
    x = b.add_pool("AvgPool", "pool_3", x, 8, 1, b"VALID")
    shape = b.add_constant("pool_3/_reshape/shape", [1, 12], tf.int32)
    x = b.add_op("Reshape", "pool_3/_reshape", x, shape, T=FLOAT)
    b.add_op("Softmax", "softmax", x, T=FLOAT)
    return b.graph
