"""PSNR, SSIM and RMSE against a reference. Images are `(H, W)` or `(H, W, C)`."""

import math

import numpy as np
from numpy.typing import ArrayLike

from opd_tf.arrays import Array
from opd_tf.errors import InputError


def decibels(power: float, reference: float) -> float:
    """The ratio of two powers in dB."""
    if power <= 0 or reference <= 0:
        return 0.0 if power == reference else math.copysign(math.inf, power - reference)
    return 10 * math.log10(power / reference)


def _pair(reference: ArrayLike, image: ArrayLike) -> tuple[Array, Array]:
    first, second = np.asarray(reference, np.float64), np.asarray(image, np.float64)
    if first.shape != second.shape:
        raise InputError(f"The image is {second.shape} but its reference is {first.shape}.")
    return first, second


def rmse(reference: ArrayLike, image: ArrayLike) -> float:
    """The root of the mean squared difference."""
    return float(np.sqrt(np.mean(np.square(np.subtract(*_pair(reference, image))))))


def psnr(reference: ArrayLike, image: ArrayLike, data_range: float) -> float:
    """Peak signal-to-noise ratio in dB."""
    return decibels(data_range**2, rmse(reference, image) ** 2)


def ssim(reference: ArrayLike, image: ArrayLike, data_range: float) -> float:
    """Structural similarity, by scikit-image with its default 7x7 window."""
    from skimage.metrics import structural_similarity

    first, second = map(np.atleast_3d, _pair(reference, image))
    if min(first.shape[:2]) < 7:
        raise InputError(f"SSIM needs at least 7x7 pixels. Received: {first.shape[:2]}")
    return float(structural_similarity(first, second, data_range=data_range, channel_axis=2))
