"""Whether aligned frames are repeats of one scene."""

from functools import partial

import numpy as np

from opd_tf.arrays import Array, robust_std, shrink
from opd_tf.frames.consensus import Consensus, fine_variance, local_range, median, zeroed
from opd_tf.frames.features import sample
from opd_tf.threads import mapped

BLOCK = 8
GRAIN = 4
MOST_CHANGED = 0.35
MOST_UNSETTLED = 0.03
LEAST_AREA = 0.002
NOISE_SPAN = 20


def changed_shares(consensus: Consensus) -> tuple[float, float]:
    """The shares of a scene's structure that change: in a typical frame, and in half of them.

    A block of pixels has changed when its mean departs from the median frame's by more than the
    noise of one pixel. Noise is told from change by its grain: it is unrelated a few pixels on.
    """
    deviations = consensus.deviations
    if min(consensus.scene.shape[:2]) < 2 * BLOCK:
        return 0.0, 0.0
    steps = [zeroed(sample(d[GRAIN:, GRAIN:]) - sample(d[:-GRAIN, :-GRAIN])) for d in deviations]
    overall = float(np.median([robust_std(step[step != 0]) for step in steps])) / 2**0.5
    local = np.sqrt(fine_variance(deviations, BLOCK).clip(0))
    contrast = local_range(shrink(consensus.scene, BLOCK))
    # Where most of the structure is steady, a patch that varies wildly is change and not noise.
    ceiling = NOISE_SPAN * float(np.median(local[contrast > 0])) if contrast.any() else np.inf
    noise = np.maximum(overall, 0.8 * local).clip(0, ceiling) + 1e-6
    structured = (contrast > 0.5 * noise).any(axis=2)
    shrunk = mapped(partial(shrink, factor=BLOCK), deviations)
    blocks = [block + offset for block, offset in zip(shrunk, consensus.levels, strict=True)]
    usual = median(blocks)
    changes = [(np.abs(block - usual) > noise + 0.1 * contrast).any(axis=2) for block in blocks]

    def share(changed: Array) -> float:
        enough = changed.sum() > max(2, LEAST_AREA * changed.size)
        return float(changed.sum() / (changed | structured).sum()) if enough else 0.0

    typical = float(np.quantile([share(changed) for changed in changes], 0.65))
    return typical, share(np.mean(changes, axis=0) >= 0.44)


def show_one_scene(consensus: Consensus) -> bool:
    """True for repeats, even with something passing through; false for a movie or a z-stack."""
    changed, unsettled = changed_shares(consensus)
    return changed <= MOST_CHANGED and unsettled <= MOST_UNSETTLED
