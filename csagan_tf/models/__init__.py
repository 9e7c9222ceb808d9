"""The generators, the discriminators, their losses, and the GAN that trains them."""

from csagan_tf.models.discriminators import Discriminator
from csagan_tf.models.gan import GAN
from csagan_tf.models.generators import Generator

__all__ = ["GAN", "Discriminator", "Generator"]
