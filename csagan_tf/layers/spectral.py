"""Convolutions with spectral normalisation (Miyato, Kataoka, Koyama and Yoshida, 2018)."""

import functools
from typing import Any, override

import keras
import tensorflow as tf

from csagan_tf.layers.cpu import portability, winograd

type Shape = tuple[int | None, ...]
EPSILON = 1e-24  # Floor of a squared length, so that a zero kernel stays finite.


class SpectralNorm(keras.layers.Layer):
    """The base of both convolutions. They use `kernel / sigma` and never overwrite `kernel`.

    Sigma is the largest singular value of the kernel with one column for each output channel.
    A call with `training=True` improves its estimate by one power iteration.
    """

    output_axis: int
    _folded = False

    @override
    def add_weight(self, *args: Any, **kwargs: Any) -> keras.Variable:
        # Under mixed precision, sigma is still taken from the float32 kernel.
        return super().add_weight(*args, **{**kwargs, "autocast": False})

    @override
    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self.u = self.add_weight(
            name="u", shape=(self.filters, 1), initializer=_create_unit_vector, trainable=False
        )

    @override
    def save_own_variables(self, store: Any) -> None:
        keras.layers.Layer.save_own_variables(self, store)  # Conv2D's own would leave out `u`.

    @override
    def load_own_variables(self, store: Any) -> None:
        keras.layers.Layer.load_own_variables(self, store)

    def estimate_sigma(self, iterate: bool = False) -> tf.Tensor:
        """Return the estimate of the largest singular value, with its gradient."""
        kernel = tf.transpose(self.kernel.value, (0, 1, 5 - self.output_axis, self.output_axis))
        matrix = tf.reshape(kernel, [-1, self.filters])
        u = tf.convert_to_tensor(self.u)
        if iterate:
            constant = tf.stop_gradient(matrix)
            v = tf.math.l2_normalize(constant @ u, epsilon=EPSILON)
            product = tf.matmul(constant, v, transpose_a=True)
            length = tf.norm(product)
            u = tf.where(length > 0, product / length, u)  # A zero u would never recover.
            self.u.assign(u)
        return tf.sqrt(tf.maximum(tf.reduce_sum(tf.square(matrix @ u)), EPSILON))

    def get_normalized_kernel(self, training: bool | None = False) -> tf.Tensor:
        """Return the kernel that the convolution applies."""
        if self._folded:
            return tf.cast(self.kernel.value, self.compute_dtype)
        scale = 1 / self.estimate_sigma(iterate=bool(training) and self.trainable)
        return tf.cast(self.kernel.value * scale, self.compute_dtype)

    def fold_spectral_norm(self) -> None:
        """Divide the kernel by sigma in place, for a layer whose weights will not change again."""
        self.kernel.assign(self.kernel.value / self.estimate_sigma())
        self._folded, self.trainable = True, False

    def transform_kernel(self, kernel: tf.Tensor) -> tf.Tensor:
        """Return `kernel` in Winograd's form, which a folded layer computes only once."""
        return (
            self._transformed_folded_kernel if self._folded else winograd.transform_kernel(kernel)
        )

    @functools.cached_property
    def _transformed_folded_kernel(self) -> tf.Tensor:
        with tf.init_scope():
            return winograd.transform_kernel(self.kernel.value)

    @override
    def call(self, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
        return self.apply_bias_and_activation(
            self.apply_kernel(inputs, self.get_normalized_kernel(training))
        )

    def apply_kernel(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def apply_bias_and_activation(self, outputs: tf.Tensor) -> tf.Tensor:
        """Add the bias and apply the activation."""
        if self.use_bias:
            layout = "NHWC" if self.data_format == "channels_last" else "NCHW"
            outputs = tf.nn.bias_add(outputs, tf.cast(self.bias.value, outputs.dtype), layout)
        return self.activation(outputs)

    def is_dense_at(self, size: Shape) -> bool:
        """Whether an unpadded kernel spans a map of `size`, which makes it one matrix product."""
        return (
            tuple(size) == self.kernel_size
            and (self.padding, self.data_format) == ("valid", "channels_last")
            and self.dilation_rate == (1, 1)
        )

    @property
    def is_stride2_conv(self) -> bool:
        """Whether it is the paper's convolution, which halves or doubles a map."""
        shape = (self.kernel_size, self.strides, self.dilation_rate)
        layout = (self.padding, self.data_format)
        return shape == ((4, 4), (2, 2), (1, 1)) and layout == ("same", "channels_last")


def _create_unit_vector(shape: Shape, dtype: str | None = None) -> tf.Tensor:
    return tf.math.l2_normalize(tf.random.stateless_normal(shape, seed=(0, 0), dtype=dtype))


@keras.saving.register_keras_serializable("csagan_tf")
class SNConv2D(SpectralNorm, keras.layers.Conv2D):
    """`keras.layers.Conv2D`, with the same arguments, whose kernel is spectrally normalised."""

    output_axis = 3

    @override
    def apply_kernel(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        if self.groups == 1 and self.is_dense_at(inputs.shape[1:3]):
            matrix = tf.reshape(kernel, [-1, self.filters])
            flat = tf.reshape(inputs, [-1, matrix.shape[0]])
            return tf.reshape(flat @ matrix, [-1, 1, 1, self.filters])
        if (
            self.groups == 1
            and self.is_stride2_conv
            and winograd.is_profitable(inputs, kernel, inputs.shape[1:3])
        ):
            return winograd.apply_conv2d(inputs, self.transform_kernel(kernel))
        if inputs.shape[0] == 1 and portability.can_use_cpu_kernels(inputs):
            # For a batch of one, oneDNN takes a kernel that is over 100 times slower.
            return self.convolution_op(tf.concat([inputs, inputs], 0), kernel)[:1]
        return self.convolution_op(inputs, kernel)


@keras.saving.register_keras_serializable("csagan_tf")
class SNConv2DTranspose(SpectralNorm, keras.layers.Conv2DTranspose):
    """`keras.layers.Conv2DTranspose`, with the same arguments and a normalised kernel."""

    output_axis = 2

    @override
    def apply_kernel(self, inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        size = self.compute_output_shape(tuple(inputs.shape))[1:3]
        if inputs.shape[1:3] == (1, 1) and self.is_dense_at(size):
            matrix = tf.reshape(kernel, [-1, inputs.shape[3]])
            flat = tf.matmul(tf.reshape(inputs, [-1, inputs.shape[3]]), matrix, transpose_b=True)
            return tf.reshape(flat, [-1, *size, self.filters])
        if (
            self.is_stride2_conv
            and self.output_padding is None
            and winograd.is_profitable(inputs, kernel, size)
        ):
            return winograd.apply_conv2d_transpose(inputs, self.transform_kernel(kernel))
        return keras.ops.conv_transpose(
            inputs,
            kernel,
            strides=list(self.strides),
            padding=self.padding,
            output_padding=self.output_padding,
            dilation_rate=self.dilation_rate,
            data_format=self.data_format,
        )
