"""The U-Net of the one-pot denoising paper (Jin et al., BMVC 2022, supplement 2.1)."""

from collections.abc import Sequence

import keras
from keras import layers, ops

from opd_tf.networks.base import Network, Tensor


def _body(down: Sequence[int], up: Sequence[int], precision: str) -> keras.Model:
    shared = {"kernel_initializer": "he_normal", "dtype": precision}

    def stage(x: Tensor, *widths: int) -> Tensor:
        for width in widths:
            x = layers.Conv2D(width, 3, padding="same", **shared)(x)
            x = layers.BatchNormalization(momentum=0.9, epsilon=1e-5, dtype=precision)(x)
            x = layers.LeakyReLU(0.01, dtype=precision)(x)
        return x

    image = keras.Input((None, None, 3))
    x, skips = image, []
    for width in down[:-1]:
        skips.append(stage(x, width, width))
        x = layers.MaxPooling2D(2, dtype=precision)(skips[-1])
    x = stage(x, down[-1], down[-1])
    for width in up:
        x = layers.Conv2DTranspose(x.shape[-1], 2, strides=2, **shared)(x)
        x = stage(layers.Concatenate(dtype=precision)([x, skips.pop()]), width, width)
    return keras.Model(image, layers.Conv2D(3, 1, **shared)(x))


class PaperUNet(Network):
    """Five stages down and five up, with batch normalisation: about 15 M parameters.

    It has biases, so it only suits data in the range that it was trained on.

    Args:
        down: widths of the five encoder stages and of the bottom.
        up: widths of the five decoder stages.
        offset: the data value that the layers see as 0.
        scale: the span of data values that the layers see as 1.
        precision: the Keras dtype policy of the layers.
    """

    multiple = 32
    margin = 224
    unit_free = False

    def __init__(
        self,
        down: Sequence[int] = (32, 64, 128, 256, 512, 512),
        up: Sequence[int] = (256, 128, 64, 32, 32),
        offset: float = 0.0,
        scale: float = 1.0,
        precision: str = "float32",
    ) -> None:
        if (len(down), len(up)) != (6, 5):
            raise ValueError(f"The U-Net takes six widths down, five up. Received: {down}, {up}")
        super().__init__(down=tuple(down), up=tuple(up), offset=offset, scale=scale)
        self.offset, self.scale = offset, scale
        self.body = _body(down, up, precision)

    def denoise_rgb(self, image: Tensor, training: bool) -> Tensor:
        result = self.body((image - self.offset) / self.scale, training=training)
        return ops.cast(result, "float32") * self.scale + self.offset
