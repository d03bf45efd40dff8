"""Chooses a model for a burst, on frames that the models are not shown."""

from collections.abc import Callable, Mapping

import numpy as np

from opd_tf.arrays import Array, magnitude, mosaic
from opd_tf.frames.merge import Merged
from opd_tf.frames.missing import filled
from opd_tf.frames.quality import contrast_kept, discs, keeps_structures

Denoise = Callable[[Array], Array]

CROP = 96
CROPS_ACROSS = 2
LEAST_ADVANTAGE = 0.002


def choose(candidates: Mapping[str, Denoise], merged: Merged) -> str:
    """The candidate that best predicts half of the frames from the other half.

    The first is the default. Another must beat it clearly, and keep small structures.
    """
    default, *rivals = candidates
    if not rivals:
        return default
    mean, probe = (filled(mosaic(x, CROP, CROPS_ACROSS)) for x in (merged.mean, merged.probe))
    unit = magnitude(probe)
    shown, difference = mean + probe, 2 * probe / unit

    def gain(denoise: Denoise) -> float:
        """The fall in held-out error, with the correction held as it will be in the fusion."""
        removed = (shown - denoise(shown)) / unit
        noise, power = float(np.mean(removed * difference)), float(np.mean(removed**2))
        share = min(1, max(0, noise / max(power, 1e-30)))
        return 2 * share * noise - share**2 * power

    gains = {name: gain(denoise) for name, denoise in candidates.items()}
    noise = float(np.mean(difference**2)) ** 0.5 / 2**0.5
    structures = noise * unit * discs(*shown.shape[:2])
    for name in sorted(rivals, key=lambda name: -gains[name]):
        if gains[name] <= gains[default] + LEAST_ADVANTAGE * noise**2:
            break
        kept, usual = (contrast_kept(candidates[n], shown, structures) for n in (name, default))
        if keeps_structures(kept, usual):
            return name
    return default
