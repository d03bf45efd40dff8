"""Fixed filters on `(batch, H, W, C)` tensors, which make networks indifferent to units."""

import numpy as np
from keras import ops

from opd_tf.networks.base import Tensor, mirror

LOCAL_MEAN = 9
TINY = 1e-30


def box(image: Tensor, size: int) -> Tensor:
    """The mean of the `size` x `size` pixels around each pixel."""
    rows = ops.average_pool(image, (size, 1), strides=1, padding="same")
    return ops.average_pool(rows, (1, size), strides=1, padding="same")


def widen(image: Tensor, size: int) -> Tensor:
    """The greatest of the `size` x `size` pixels around each pixel."""
    return ops.max_pool(ops.max_pool(image, (size, 1), 1, "same"), (1, size), 1, "same")


def within(x: Tensor, limit: Tensor) -> Tensor:
    """Clip to a limit on either side of zero."""
    return ops.maximum(ops.minimum(x, limit), -1.0 * limit)


def in_units_of(noise: Tensor, x: Tensor, most: float) -> Tensor:
    """`x / noise`, clipped to `most` either way. It is 0 where there is no noise."""
    return within(x, most * noise) / (noise + TINY)


def noise_level(image: Tensor) -> Tensor:
    """About the standard deviation of white noise around each pixel, `(batch, H, W, 1)`.

    It is taken from the finest detail (Immerkaer, 1996), with bright spots left aside.
    """
    curvature = np.outer([1, -2, 1], [1, -2, 1])[..., None, None] * np.eye(3) / 6
    rough = ops.abs(ops.conv(mirror(image, 1, 1), curvature.astype("float32")))
    rough = ops.conv(rough, np.full((1, 1, 3, 1), (np.pi / 2) ** 0.5 / 3, "float32"))
    least = -1.0 * widen(-1.0 * box(rough, 7), 15)
    return box(ops.minimum(rough, 5.0 * least), 25)
