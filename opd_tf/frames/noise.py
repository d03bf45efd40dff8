"""What the differences between aligned frames say about their noise."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opd_tf.arrays import Array, box, magnitude, robust_std
from opd_tf.frames.missing import filled, measured

CROP = 512


@dataclass(frozen=True)
class Noise:
    """One frame's noise.

    Attributes:
        sigma: its standard deviation, in the frames' units.
        bright_to_dark: the variance in the brightest quarter of the scene over that in the darkest.
        across: its correlation with the next pixel in the row.
        down: its correlation with the next pixel in the column.
        rows: the share of its variance that whole rows have in common.
        between_frames: its correlation from one frame to the next. None with under four frames.
    """

    sigma: float
    bright_to_dark: float
    across: float
    down: float
    rows: float
    between_frames: float | None

    @property
    def kinds(self) -> list[str]:
        """The traits that stand out, in words."""
        if not self.sigma:
            return ["none"]
        traits = {
            "signal-dependent": not 1 / 1.5 < self.bright_to_dark < 1.5,
            "spatially correlated": max(self.across, self.down) - self.rows > 0.15,
            "row noise": self.rows > 0.02,
        }
        return [name for name, present in traits.items() if present] or ["white"]


def centre(frame: Array, side: int = CROP) -> Array:
    """The middle of a frame, up to `side` pixels a side."""
    top, left = (max(0, (size - side) // 2) for size in frame.shape[:2])
    return frame[top : top + side, left : left + side]


def _mean(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean(dtype=np.float64)) if known.size else 0.0


def measure_noise(frames: Array) -> Noise:
    """Measure `(m, H, W, C)` consecutive aligned frames, m >= 2, with NaN where unused."""
    unit = magnitude(frames)
    frames = frames / unit
    steps = np.diff(frames, axis=0) / 2**0.5
    power = _mean(steps**2)
    if not power:
        return Noise(0.0, 1.0, 0.0, 0.0, 0.0, None)
    brightness = box(filled(frames.mean(axis=0)), 7)
    dark, bright = np.quantile(brightness, (0.25, 0.75))
    in_dark, in_bright = (
        _mean(steps[:, part] ** 2) for part in (brightness <= dark, brightness >= bright)
    )
    far = frames.shape[2] // 4
    # Independent noise differs as much between neighbouring frames as between distant ones.
    distant = _mean((frames[3:] - frames[:-3]) ** 2) / 2
    return Noise(
        sigma=power**0.5 * unit,
        bright_to_dark=in_bright / max(in_dark, 1e-3 * power),
        across=_mean(steps[:, :, 1:] * steps[:, :, :-1]) / power,
        down=_mean(steps[:, 1:] * steps[:, :-1]) / power,
        rows=_mean(steps[:, :, far:] * steps[:, :, : -far or None]) / power if far > 4 else 0.0,
        between_frames=1 - power / distant if distant else None,
    )


def find_copies(frames: Sequence[Array]) -> dict[int, int]:
    """For each frame that repeats an earlier one exactly, the index of that one."""
    first_seen: dict[bytes, int] = {}
    originals = [
        first_seen.setdefault(hashlib.sha256(np.ascontiguousarray(frame).data).digest(), index)
        for index, frame in enumerate(frames)
    ]
    return {index: original for index, original in enumerate(originals) if original != index}


def single_frame_sigma(image: Array) -> float:
    """White noise's strength in one `(H, W, C)` image, from its finest diagonal detail."""
    diagonal = np.diff(np.diff(measured(image), axis=0), axis=1) / 2
    return robust_std(diagonal[~np.isnan(diagonal)])
