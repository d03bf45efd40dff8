"""The default network: a small residual U-Net that does not depend on gain or offset."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from opd_tf.networks.base import Network, Tensor
from opd_tf.networks.filters import LOCAL_MEAN, box, within

BLOCK = 8
CONTRAST_LIMIT = 32.0


class PixelShuffle(keras.Layer):
    """Trade four channels for twice the height and width. TFLite keeps this op in XNNPACK."""

    def call(self, x: Tensor) -> Tensor:
        return ops.depth_to_space(x, 2)

    def compute_output_shape(self, shape: Any) -> tuple[int | None, ...]:
        return (shape[0], None, None, shape[3] // 4)


def _contrast_limit(image: Tensor) -> Tensor:
    """A multiple of the pixel-to-pixel roughness around each pixel, bright spots left aside."""
    roughness = ops.average_pool(ops.abs(image - box(image, 3)), BLOCK, BLOCK)
    level = ops.conv(roughness, np.full((1, 1, 3, 1), -CONTRAST_LIMIT / 3, "float32"))
    # The least of 3x3 blocks drops spots and edges; the greatest of 5x5 restores noisy regions.
    level = ops.max_pool(-1.0 * ops.max_pool(level, 3, 1, "same"), 5, 1, "same")
    return ops.depth_to_space(ops.conv(level, np.ones((1, 1, 1, BLOCK**2), "float32")), BLOCK)


def _body(widths: Sequence[int], blocks: Sequence[int], precision: str) -> keras.Model:
    def conv(x: Tensor, width: int, size: int = 3, stride: int = 1, gain: float = 1.0) -> Tensor:
        return layers.Conv2D(
            width,
            size,
            strides=stride,
            padding="same",
            use_bias=False,
            kernel_initializer=keras.initializers.VarianceScaling(gain),
            dtype=precision,
        )(x)

    def residual(x: Tensor, level: int) -> Tensor:
        width = widths[level]
        for _ in range(blocks[level]):
            hidden = layers.ReLU(dtype=precision)(conv(x, width, gain=2.0))
            x = layers.Add(dtype=precision)([x, conv(hidden, width, gain=0.1)])
        return x

    detail = keras.Input((None, None, 3))
    # A 6x6 kernel at stride 2 is a pixel-unshuffle followed by a 3x3 convolution.
    x = residual(conv(detail, widths[0], size=6, stride=2), 0)
    skips = []
    for level in (1, 2):
        skips.append(x)
        x = residual(conv(x, widths[level], size=2, stride=2), level)
    for level in (1, 0):
        x = PixelShuffle(dtype=precision)(conv(x, 4 * widths[level], size=1, gain=0.5))
        x = residual(layers.Add(dtype=precision)([skips.pop(), x]), level)
    return keras.Model(detail, PixelShuffle(dtype=precision)(conv(x, 12, gain=0.01)))


class FastNet(Network):
    """Predicts the noise from the image less its 9x9 local mean, with no bias anywhere.

    That makes it exactly indifferent to gain and offset. Contrast far above the local noise
    is cut off before the convolutions see it, so a bright spot grows no halo.

    Args:
        widths: channels at 1/2, 1/4 and 1/8 of the image's size.
        blocks: residual blocks at each level, on the way down and on the way up. One number,
            or one for each level.
        precision: the Keras dtype policy of the convolutions.
    """

    multiple = 8
    unit_free = True

    def __init__(
        self,
        widths: Sequence[int] = (64, 96, 128),
        blocks: int | Sequence[int] = 1,
        precision: str = "float32",
    ) -> None:
        depths = (blocks,) * 3 if isinstance(blocks, int) else tuple(blocks)
        if (len(widths), len(depths)) != (3, 3):
            raise ValueError(f"The fast network has three levels. Received: {widths} and {blocks}")
        super().__init__(widths=tuple(widths), blocks=blocks if isinstance(blocks, int) else depths)
        self.margin = 24 + 8 * depths[0] + 16 * depths[1] + 16 * depths[2]
        self.body = _body(widths, depths, precision)

    def denoise_rgb(self, image: Tensor, training: bool) -> Tensor:
        limit = _contrast_limit(image)
        detail = image - box(image, LOCAL_MEAN)
        noise = ops.cast(self.body(within(detail, limit)), "float32")
        # Next to a bright spot the local mean swamps the detail. Those pixels stay as they are.
        return image - within(noise, ops.relu(2.0 * limit + ops.minimum(detail, 0.0)))
