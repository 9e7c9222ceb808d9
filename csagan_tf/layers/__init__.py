"""The paper's building blocks, as Keras layers that work in any model."""

from csagan_tf.layers.attention import SelfAttention
from csagan_tf.layers.batch_norm import ConditionalBatchNorm
from csagan_tf.layers.spectral import SNConv2D, SNConv2DTranspose

__all__ = ["ConditionalBatchNorm", "SNConv2D", "SNConv2DTranspose", "SelfAttention"]
