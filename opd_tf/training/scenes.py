"""Users' scenes, aligned once and kept on disk, from which training crops are cut."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from opd_tf.arrays import Array, select
from opd_tf.errors import InputError
from opd_tf.files.lazy import DiskArray
from opd_tf.frames.consensus import zeroed
from opd_tf.frames.features import sample
from opd_tf.frames.inputs import channel_groups, channels_of
from opd_tf.frames.merge import Screened
from opd_tf.frames.missing import filled
from opd_tf.frames.noise import centre, find_copies, measure_noise
from opd_tf.frames.registration import Motion, register

log = logging.getLogger(__name__)

SMALLEST_SIDE = 16
TRIES = 6
VALIDATION_STRIP = 0.2


class UnusableScene(InputError):
    """A scene that training must leave out. The message says why."""


@dataclass(frozen=True)
class Scene:
    """Aligned frames of one RGB image or one channel, with NaN where a frame is not used.

    Attributes:
        noise: one frame's, as a share of `scale`.
        offset, scale: crops are given as `(value - offset) / scale`.
        columns: the part of the frames that crops come from.
    """

    name: str
    frames: DiskArray
    noise: float
    offset: float
    scale: float
    columns: range

    @property
    def count(self) -> int:
        """The number of frames."""
        return self.frames.shape[0]

    @property
    def side(self) -> int:
        """The largest square crop."""
        return min(self.frames.shape[1], len(self.columns))

    @property
    def area(self) -> int:
        """The number of pixels that crops come from."""
        return self.frames.shape[1] * len(self.columns)

    def crop(self, rng: Generator, m: int, size: int) -> Array:
        """`(m, size, size, C)` from consecutive frames, preferably where they have no gaps."""
        options = []
        for _ in range(TRIES):
            # An even start keeps the fixed pairs of Noise2Noise together.
            t = 2 * int(rng.integers((self.count - m) // 2 + 1)) if m < self.count else 0
            y = int(rng.integers(self.frames.shape[1] - size + 1))
            x = self.columns.start + int(rng.integers(len(self.columns) - size + 1))
            frames = self.frames[t : t + m, y : y + size, x : x + size]
            options.append((float(np.isnan(frames).mean()), frames))
            if options[-1][0] < 0.02:
                break
        share, frames = min(options, key=lambda option: option[0])
        frames = (frames - np.float32(self.offset)) / np.float32(self.scale)
        if share:
            # A gap takes one common value in all frames, so that it holds no noise to learn from.
            missing = np.isnan(frames)
            with np.errstate(invalid="ignore"):
                mean = zeroed(frames).sum(axis=0) / (~missing).sum(axis=0, dtype=np.float32)
            frames = np.where(missing.any(axis=0), filled(mean), frames)
        return frames

    def halves(self) -> tuple[Scene, Scene]:
        """A lone scene's training part and its validation strip. A tiny one serves as both."""
        width = len(self.columns)
        cut = width - max(2 * SMALLEST_SIDE, round(VALIDATION_STRIP * width))
        if cut < 2 * SMALLEST_SIDE:
            log.warning("%s is too small to hold a part out: it validates itself.", self.name)
            return self, self
        return replace(self, columns=range(cut)), replace(self, columns=range(cut, width))


def prepare(name: str, frames: Sequence[Array], rgb: bool | None, motion: Motion) -> list[Scene]:
    """Align and screen a burst. Each stain becomes a scene of its own."""
    if len(frames) < 2:
        raise UnusableScene("it has one frame, and training needs repeats")
    shape = frames[0].shape
    if min(shape[:2]) < SMALLEST_SIDE:
        raise UnusableScene(f"it is under {SMALLEST_SIDE} pixels a side")
    copies = find_copies(frames)
    frames = select(frames, [index for index in range(len(frames)) if index not in copies])
    if len(frames) < 2:
        raise UnusableScene("its frames are copies of one another, which would teach the identity")
    if copies:
        log.warning("Left out %d frames of %s: they are copies of others.", len(copies), name)
    moves = register(frames, motion)
    groups = channel_groups(shape[2], rgb)
    scenes = list(_stored(name, [moves.apply(channels_of(frames, group)) for group in groups]))
    if not scenes:
        raise UnusableScene("its aligned frames are copies of one another, or hold no measurements")
    if len(scenes) < len(groups):
        log.warning(
            "Left out %d channels of %s: they hold no noise.", len(groups) - len(scenes), name
        )
    return scenes


def _stored(name: str, groups: list[Sequence[Array]]) -> Iterator[Scene]:
    for aligned in groups:
        screened = Screened(aligned)
        if not screened.agree:
            raise UnusableScene(
                "its frames differ by more than their noise, so they are not repeats"
            )
        stored = DiskArray.scratch((len(aligned), *screened.scene.shape))
        for index in range(len(aligned)):
            stored[index,] = screened.frame(index)
        sigma = measure_noise(
            np.stack([centre(stored[n,]) for n in range(min(4, len(aligned)))])
        ).sigma
        low, high = (np.quantile(sample(screened.scene), (0.001, 0.999)) * screened.unit).tolist()
        if sigma > 1e-5 * (high - low):
            scale = max(high - low, 4 * sigma)
            yield Scene(name, stored, sigma / scale, low, scale, range(stored.shape[2]))
