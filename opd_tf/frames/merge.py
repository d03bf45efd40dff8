"""The robust mean of aligned frames, in one pass and in constant memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from opd_tf.arrays import Array, magnitude, spread_evenly
from opd_tf.frames.agreement import show_one_scene
from opd_tf.frames.consensus import Consensus
from opd_tf.frames.registration import Progress, silent
from opd_tf.threads import mapped

SAMPLED_FRAMES = 9


class Screened:
    """Aligned frames with NaN where they disagree with the rest, judged as they are read.

    Args:
        aligned: float32 `(H, W, 1 or 3)` frames.
        follow_first: keep all of the first frame, and only what agrees with it of the others.
    """

    def __init__(self, aligned: Sequence[Array], follow_first: bool = False) -> None:
        self.aligned, self.follow_first = aligned, follow_first
        held = {n: aligned[n] for n in spread_evenly(len(aligned), SAMPLED_FRAMES)}
        self.unit = max(magnitude(frame) for frame in held.values())
        self._held = {n: held.pop(n) / self.unit for n in list(held)}
        self._consensus = Consensus(list(self._held.values()), follow_first)
        self.agree = follow_first or show_one_scene(self._consensus)
        del self._consensus.deviations
        self.scene, self.median = self._consensus.scene, self._consensus.median

    def __len__(self) -> int:
        return len(self.aligned)

    @property
    def sample(self) -> list[Array]:
        """The few frames that the consensus was drawn from, in `unit`s."""
        return list(self._held.values())

    def judge(self, index: int) -> tuple[Array, Array, Array, Array]:
        """A frame's deviation from `scene` (in `unit`s, 0 where unused), its level,
        where it is used, and where it was rejected."""
        return self._judge(self._scaled(index))

    def judge_all(self, indices: Iterable[int]) -> Iterator[tuple[Array, Array, Array, Array]]:
        """`judge` for many frames, on several cores."""
        return mapped(self._judge, map(self._scaled, indices))

    def _scaled(self, index: int) -> Array:
        return self._held[index] if index in self._held else self.aligned[index] / self.unit

    def _judge(self, frame: Array) -> tuple[Array, Array, Array, Array]:
        deviation, offset = self._consensus.deviation(frame)
        used = ~np.isnan(deviation)
        np.copyto(deviation, 0, where=~used)
        rejected = self._consensus.outliers(deviation)
        if rejected.any():
            used &= ~rejected
            deviation *= used
        return deviation, offset, used, rejected

    def frame(self, index: int) -> Array:
        """A frame in its own units, with NaN where it is not used."""
        deviation, offset, used, _ = self.judge(index)
        return np.where(used, (self.scene + deviation + offset) * self.unit, np.float32(np.nan))


@dataclass(frozen=True)
class Merged:
    """The robust mean and what is known of its noise. Images are `(H, W, C)`.

    Attributes:
        mean: NaN where no frame holds a measurement.
        probe: the difference of the odd and even frames' means, scaled to be a fresh sample of
            the noise in `mean`: the same strength and grain, but independent of it.
        probed: where there were frames enough for `probe`. It is 0 elsewhere.
        alone: where the first frame is the only one used.
        rejected: how many frames were left out at each pixel, `(H, W, 1)`.
        rejected_shares: the share of each frame's pixels that was left out.
    """

    mean: Array
    probe: Array
    probed: Array
    alone: Array
    rejected: Array
    rejected_shares: list[float]


def merge(screened: Screened, progress: Progress = silent) -> Merged:
    """Average what each frame contributes.

    Frames are brought to their common level, so that no seam shows where one of them ends.
    """
    shape = screened.scene.shape
    sums, counts = np.zeros((2, 2, *shape), np.float32)
    rejected, shares, offsets = np.zeros((*shape[:2], 1), np.int32), [], []
    judged = screened.judge_all(progress(range(len(screened)), "Averaging"))
    for index, (deviation, offset, used, left_out) in enumerate(judged):
        if not index:
            first_used = used
        sums[index % 2] += deviation
        counts[index % 2] += used
        rejected += left_out
        shares.append(int(np.count_nonzero(left_out)) / left_out.size)
        offsets.append((offset, 1 - shares[-1] + 1e-9))
    levels, weights = zip(*offsets, strict=True)
    common = np.average(levels, axis=0, weights=weights) * (not screened.follow_first)
    average, probe = mean_and_probe(sums, counts)
    mean = screened.scene + common.astype(np.float32) + average
    # Where every frame was left out there is no majority to prefer, and the median stands.
    mean = np.where(counts[0] + counts[1] > 0, mean, screened.median)
    probed, alone = counts[0] * counts[1] > 0, first_used & (counts[0] + counts[1] == 1)
    return Merged(mean * screened.unit, probe * screened.unit, probed, alone, rejected, shares)


def mean_and_probe(sums: Array, counts: Array) -> tuple[Array, Array]:
    """From two halves' sums and counts: their mean, and their difference scaled to its noise."""
    total = (counts[0] + counts[1]).clip(1)
    difference = sums[0] * counts[1] - sums[1] * counts[0]
    return (sums[0] + sums[1]) / total, difference / (
        np.sqrt(counts[0] * counts[1]).clip(1) * total
    )
