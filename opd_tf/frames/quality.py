"""Measures of quality that need no clean image."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opd_tf.arrays import Array

DISC_RADIUS = 3
DISC_CONTRAST = 1.5
DISC_SPACING = 32
LEAST_KEPT = 0.5


def held_out_error(estimate: Any, source: Any, held_out: Any, source_variance: Any) -> Any:
    """An unbiased estimate, at each pixel, of the squared error of `estimate`.

    The estimate was made from `source`, whose noise has the given variance. `held_out` shows the
    same scene under independent noise, which cancels between the two squares. Takes arrays or
    tensors. The idea is that of uMSE (Marcos-Morales et al., ICML 2023).
    """
    return (estimate - held_out) ** 2 - (source - held_out) ** 2 + source_variance


def discs(height: int, width: int) -> Array:
    """A grid of small discs, `(H, W, 1)`, bright and dark in turn, in units of the noise."""
    y, x = np.ogrid[:height, :width]
    centre = min(DISC_SPACING, height, width) // 2
    inside = np.hypot(y % DISC_SPACING - centre, x % DISC_SPACING - centre) <= DISC_RADIUS
    sign = 1 - 2 * ((y // DISC_SPACING + x // DISC_SPACING) % 2)
    return (DISC_CONTRAST * inside * sign).astype(np.float32)[..., None]


def contrast_kept(denoise: Callable[[Array], Array], noisy: Array, structures: Array) -> float:
    """The share of the structures' contrast that survives when they are added before denoising."""
    change = denoise(noisy + structures) - denoise(noisy)
    structures = np.broadcast_to(structures, change.shape).astype(np.float64)
    return float(np.sum(change * structures) / max(np.sum(structures**2), 1e-300))


def keeps_structures(kept: float, rival: float) -> bool:
    """Whether a model that keeps this much contrast may replace one that keeps `rival`."""
    return kept >= min(LEAST_KEPT, 0.9 * rival)
