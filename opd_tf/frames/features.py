"""What registration looks at: a frame's structure, without what is fixed on the sensor."""

import cv2
import numpy as np

from opd_tf.arrays import Array, box, magnitude, robust_std
from opd_tf.frames.missing import filled, measured

SAMPLE = 12_000


def sample(image: Array) -> Array:
    """Enough of an image's values for a median or a quantile."""
    step = max(1, int((image.size / SAMPLE) ** 0.5)) | 1
    return image[::step, ::step]


def grey(frame: Array) -> Array:
    """The mean of an `(H, W, C)` frame's channels, standardised, with no holes or hot pixels."""
    frame = filled(measured(frame))
    image = frame @ np.full(frame.shape[2], 1 / magnitude(sample(frame)), np.float32)
    median = cv2.medianBlur(image, 3)
    spike = np.abs(image - median)
    image = np.where(spike > 1.5 * np.quantile(sample(spike), 0.98), median, image)
    return (image - image.mean()) / max(float(image.std()), 1e-6)


def without_stripes(image: Array) -> Array:
    """Subtract each row's and each column's level. The second round undoes bright spots' share."""
    for robust in (False, True):
        limit = 2 * float(image.std())
        for axis in (0, 1):
            image = image - (image.clip(-limit, limit) if robust else image).mean(
                axis, keepdims=True
            )
    return image


def detail(image: Array) -> Array:
    """High-pass, scaled and clipped, so that a match is won by area and not by brightness."""
    fine = image - box(image, 17)
    scale = max(robust_std(sample(fine)), 0.2 * float(fine.std()), 1e-6)
    fine = (fine / scale).clip(-4, 4)
    return fine - float(fine.mean())
