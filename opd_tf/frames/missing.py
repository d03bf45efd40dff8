"""Pixels that hold no measurement: NaN, infinity, and markers such as 3.4e38."""

import numpy as np

from opd_tf.arrays import Array, grow, shrink

LARGEST_VALUE = 1e30


def measured(frame: Array) -> Array:
    """The frame as float32, with NaN where it holds no measurement. It may not be a copy."""
    if (
        frame.dtype.kind == "f"
        and not -LARGEST_VALUE < float(frame.min()) <= float(frame.max()) < LARGEST_VALUE
    ):
        frame = np.where(np.abs(frame, dtype=np.float64) < LARGEST_VALUE, frame, np.nan)
    return np.ascontiguousarray(frame, np.float32)


def filled(image: Array) -> Array:
    """Replace NaN by the mean of the nearest measured pixels, so that filters do not spread it."""
    missing = np.isnan(image)
    if not missing.any():
        return image
    known = np.where(missing, np.float32(0), image)
    if max(image.shape[:2]) == 1:
        return known
    with np.errstate(invalid="ignore"):
        coarse = shrink(known, 2) / shrink((~missing).astype(np.float32), 2)
    return np.where(missing, grow(filled(coarse), 2, image.shape), image)
