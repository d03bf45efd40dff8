"""Whether rounding a result to whole numbers would cost more than the noise that is left in it."""

import math

import numpy as np

from opd_tf.arrays import Array, blur, mosaic, shrink

BLOCK = 16
CROP = 256
NOISE_LEFT = 0.01
SHARE_COSTLY = 0.5
SHARE_BIASED = 0.2
VISIBLE_SHIFT = 0.02


def rounding_costs(
    source: Array, result: Array, noise_left: float = math.inf, eight_bit: bool = False
) -> bool:
    """True if, in a good part of any channel, the rounding error exceeds the remaining noise.

    Where that is unknown it is taken as the result's own roughness, or a hundredth of the
    variance that was removed, whichever is larger.

    Args:
        source: the `(H, W, C)` image that the network was given.
        noise_left: the variance of the result's error, if the frames have shown it.
        eight_bit: the data is already coarse, so rounding counts only where it moves the local
            mean by 2%.
    """
    source, result = (mosaic(image, CROP, 3).astype(np.float32) for image in (source, result))
    error = np.rint(result) - result
    left = np.maximum((result - blur(result, 1.5)) ** 2, NOISE_LEFT * (source - result) ** 2)
    costly = shrink(error**2, BLOCK) > np.minimum(shrink(left, BLOCK), noise_left) + 1e-4
    shift = np.abs(shrink(error, BLOCK))
    biased = costly & (shift > np.maximum(0.05, VISIBLE_SHIFT * np.abs(shrink(result, BLOCK))))
    if biased.mean(axis=(0, 1)).max() > SHARE_BIASED:
        return True
    return not eight_bit and bool(costly.mean(axis=(0, 1)).max() > SHARE_COSTLY)
