"""What most aligned frames show, and which pixels of a frame depart from it beyond the noise."""

from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np

from opd_tf.arrays import Array, box, grow, shrink
from opd_tf.frames.features import sample
from opd_tf.frames.missing import filled
from opd_tf.threads import mapped

BLOCK = 4
LOST = 0.5
BAND = 2**15
REGION_SIZES = (4, 12)
# Limits: for a pixel and for a region in standard deviations, plus a share of the local contrast.
# A vote must spare the long tails of speckle and counts, and stars that twinkle.
VOTING = (8.0, 5.0, 0.45)
FOLLOWING = (5.0, 4.0, 0.0)


def median(images: Sequence[Array]) -> Array:
    """The median of a few images without their NaNs, by a sorting network for speed."""
    # Bands of rows stay in the cache, and spare a copy of every image.
    step = max(1, BAND // images[0][0].size)
    bands = ([image[y : y + step] for image in images] for y in range(0, len(images[0]), step))
    return np.concatenate([_median(band) for band in bands])


def _median(images: Sequence[Array]) -> Array:
    rows, side = [], np.full(images[0].shape, np.inf, np.float32)
    for image in images:
        missing = np.isnan(image)
        if missing.any():
            # Missing values go to the two ends in turn, which leaves the middle to the rest.
            image = np.where(missing, side, image)
            np.negative(side, out=side, where=missing)
        rows.append(image)
    for turn in range(len(rows)):
        for n in range(turn % 2, len(rows) - 1, 2):
            rows[n : n + 2] = np.minimum(rows[n], rows[n + 1]), np.maximum(rows[n], rows[n + 1])
    low, high = rows[(len(rows) - 1) // 2], rows[len(rows) // 2]
    with np.errstate(invalid="ignore"):
        middle = (
            np.where(side < 0, rows[len(rows) // 2 - 1], (low + high) / 2)
            if len(rows) % 2 == 0
            else low
        )
    return np.where(np.isfinite(middle), middle, np.float32(np.nan))


def local_range(image: Array) -> Array:
    """The largest less the smallest value among the 3x3 pixels around each pixel."""
    return cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).reshape(
        image.shape
    )


def zeroed(image: Array) -> Array:
    """The image with 0 in place of NaN."""
    missing = np.isnan(image)
    return np.where(missing, np.float32(0), image) if missing.any() else image


def level(deviation: Array) -> Array:
    """The offset of each channel that most of a frame shares."""
    blocks = shrink(deviation, 16).reshape(-1, deviation.shape[2])
    blocks = blocks[~np.isnan(blocks).any(axis=1)]
    return np.median(blocks, axis=0) if len(blocks) > 8 else np.zeros(deviation.shape[2], "f4")


def local_variance(
    deviations: Sequence[Array], block: int, squares: Callable[[Array], Array] = np.square
) -> Array:
    """The noise variance in each block, from the typical frame: passing things do not count."""
    blocks = filled(median(list(mapped(lambda d: shrink(squares(d), block), deviations))))
    # A bright point is noisier than the blocks around it.
    return np.maximum(box(blocks, 3), 0.8 * blocks)


def _spread(values: Array) -> float:
    """A standard deviation from a high quantile: many deviations from a median are zero."""
    return float(np.quantile(np.abs(values), 0.85)) / 1.44 if values.size else 0.0


def _smallest_step(frames: Sequence[Array], scene: Array) -> float:
    """The typical non-zero deviation. In sparse counts it is one photon, which is no outlier."""
    steps = [np.abs(zeroed(sample(frame) - sample(scene))) for frame in frames]
    return float(np.median([np.median(s[s > 0]) if s.any() else 0 for s in steps]))


class Consensus:
    """Learns a scene and its noise from a few aligned frames, then judges any frame.

    Args:
        frames: aligned `(H, W, C)` frames, with NaN where they hold nothing.
        follow_first: judge against the first frame rather than the median, so that whatever
            only the first frame shows is kept.

    Attributes:
        deviations: each frame less `scene`, and less its entry in `levels`.
    """

    def __init__(self, frames: Sequence[Array], follow_first: bool = False) -> None:
        self.follow_first, self.median = follow_first, median(frames)
        self.scene = filled(frames[0] if follow_first else self.median)
        votes = sum((~np.isnan(frame[..., :1])).astype(np.uint8) for frame in frames)
        self.decidable = np.asarray(votes) >= (2 if follow_first else 3)

        others, self.levels = zip(*mapped(self.deviation, frames[follow_first:]), strict=True)
        self.deviations, step = others, _smallest_step(frames[follow_first:], self.scene)
        variance = _steady_variance(others) if follow_first else local_variance(others, BLOCK)
        pixel_sigmas, region_sigmas, slack = FOLLOWING if follow_first else VOTING
        sigma = np.sqrt(variance.clip(0)) + 1e-6
        noise = pixel_sigmas * np.maximum(grow(sigma, BLOCK, self.scene.shape), 0.8 * step)
        self.pixel_limit = noise + slack * local_range(self.scene)

        # Averaging over a region shows fainter differences. How much it calms the noise
        # depends on the noise's grain, so that is measured too.
        self.regions = {}
        for size in REGION_SIZES:
            local = shrink(sigma, size // BLOCK)
            regions = list(mapped(partial(shrink, factor=size), others))
            # Skewed noise, such as sparse counts, lies above its median in every frame.
            centre = np.zeros_like(local) if follow_first else zeroed(median(regions))
            scaled = [((region - centre) / local)[local > 1e-5] for region in regions]
            calming = max(np.median([_spread(s[~np.isnan(s)]) for s in scaled]), 1 / size)
            noise = np.maximum(region_sigmas * calming * local, 8 * step / size**2)
            self.regions[size] = centre, noise + slack * local_range(shrink(self.scene, size))

    def deviation(self, frame: Array) -> tuple[Array, Array]:
        """`frame - scene` less its level, and that level."""
        deviation = frame - self.scene
        offset = level(deviation)
        # NumPy is slow to broadcast along a last axis of three.
        deviation -= np.tile(offset, (deviation.shape[1], 1))
        return deviation, offset

    def outliers(self, deviation: Array) -> Array:
        """Where `frame - scene`, less its level and with no NaN, is beyond noise. `(H, W, 1)`."""
        height, width, _ = deviation.shape
        marks = _widened(np.abs(deviation) > self.pixel_limit)
        for size, (centre, limit) in self.regions.items():
            rest = deviation * (marks == 0)[..., None] if marks.any() else deviation
            beyond = np.abs(shrink(rest, size) - centre) > limit
            if beyond.any():
                marks |= _widened(beyond).repeat(size, 0).repeat(size, 1)[:height, :width]
        # What is left of a frame that mostly disagrees, such as a blink, agrees only by chance.
        lost = not self.follow_first and np.count_nonzero(marks) > LOST * marks.size
        return self.decidable if lost else (marks > 0)[..., None] & self.decidable


def _widened(beyond: Array) -> Array:
    """Marks in any channel, grown by one, since an object's edge is fainter than its middle."""
    channels = beyond.view(np.uint8)
    marks = np.maximum.reduce([channels[..., c] for c in range(channels.shape[2])])
    return cv2.dilate(marks, np.ones((3, 3), np.uint8))


def fine_variance(deviations: Sequence[Array], block: int) -> Array:
    """Like `local_variance`, from pixel-to-pixel changes alone, to which motion adds little."""

    def squared_steps(deviation: Array) -> Array:
        behind = cv2.copyMakeBorder(deviation, 1, 0, 1, 0, cv2.BORDER_REFLECT_101)[:-1, :-1]
        steps = deviation - behind.reshape(deviation.shape)
        return np.square(steps, out=steps)

    return local_variance(deviations, block, squared_steps) / 2


def _steady_variance(deviations: Sequence[Array]) -> Array:
    """Like `local_variance`, for a scene that may differ in every frame and in any small patch."""
    variance, fine = local_variance(deviations, BLOCK), fine_variance(deviations, BLOCK)
    ratios = variance[fine > 0] / fine[fine > 0]
    grain = float(np.quantile(ratios, 0.3)) if ratios.size else 1
    window = np.ones((7, 7), np.uint8)
    # An opening removes small patches of change, and leaves a little less than the usual level.
    return 1.25 * grain * cv2.morphologyEx(fine, cv2.MORPH_OPEN, window).reshape(fine.shape)
