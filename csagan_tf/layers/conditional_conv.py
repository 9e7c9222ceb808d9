"""The discriminator's layer at which the condition joins a map as constant planes."""

from typing import override

import keras
import tensorflow as tf

from csagan_tf.layers.spectral import Shape, SNConv2D


class SNConv2DWithPlanes(SNConv2D):  # Keras's files are keyed by this name.
    """`SNConv2D` over an image and a condition, as if each label were a constant channel.

    The planes are never built. Their part of an output is a sum over the kernel's taps that
    fall inside the image, so it is a product of three small matrices.
    """

    @override
    def build(self, image_shape: Shape, condition_shape: Shape) -> None:  # type: ignore[override]
        super().build((*image_shape[:3], (image_shape[3] or 0) + (condition_shape[1] or 0)))
        self.input_spec = keras.InputSpec(ndim=4, axes={-1: image_shape[3]})

    @override
    def call(  # type: ignore[override]
        self, image: tf.Tensor, condition: tf.Tensor, training: bool | None = None
    ) -> tf.Tensor:
        kernel = self.get_normalized_kernel(training)
        image_kernel, plane_kernel = tf.split(kernel, [image.shape[3], condition.shape[1]], axis=2)
        outputs = self.apply_kernel(image, image_kernel)

        taps = self.kernel_size[0] * self.kernel_size[1]
        tap_selectors = tf.reshape(tf.eye(taps, dtype=image.dtype), [*self.kernel_size, 1, taps])
        inside = self.convolution_op(tf.ones([1, *image.shape[1:3], 1], image.dtype), tap_selectors)
        per_tap = tf.einsum(
            "bk,tkf->btf", condition, tf.reshape(plane_kernel, [taps, -1, self.filters])
        )
        plane_outputs = tf.matmul(tf.reshape(inside, [1, -1, taps]), per_tap)
        return self.apply_bias_and_activation(
            outputs + tf.reshape(plane_outputs, [-1, *outputs.shape[1:]])
        )
