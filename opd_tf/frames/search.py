"""The coarse step of registration: the best whole-pixel shift and angle, by cross-correlation."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import fft

from opd_tf.arrays import Array, blur, robust_std
from opd_tf.frames.features import sample
from opd_tf.frames.transforms import warp

REACH = 0.4
LARGEST_ANGLE = 30
SIGNIFICANT = 5.5
CERTAIN = 8.0
RING = np.array([[1, 2, 1], [2, 0, 2], [1, 2, 1]], np.float32) / 12


@dataclass(frozen=True)
class Match:
    """A move, its correlation, and by how many standard deviations that stands out."""

    matrix: Array
    height: float
    significance: float


class Search:
    """Finds where a small detail image lies in others of its size."""

    def __init__(self, reference: Array) -> None:
        self.shape = reference.shape
        self.reach = [max(2, int(REACH * size)) for size in self.shape]
        self.padded = [
            fft.next_fast_len(s + r, True) for s, r in zip(self.shape, self.reach, strict=True)
        ]
        self.spectrum = fft.rfft2(reference, self.padded).conj()
        down, across = (
            1 - np.abs(np.arange(-r, r + 1, dtype=np.float32)) / s
            for s, r in zip(self.shape, self.reach, strict=True)
        )
        self.overlap = np.sqrt(np.outer(down, across))
        # White noise keeps 8% of its variance under this blur.
        self.structured = blur(reference, 1).var() > 0.1 * reference.var()

    def find(self, image: Array, rotate: bool) -> Match | None:
        """The best match, or None when nothing stands out from chance."""
        best = self._match(image, 0)
        if rotate and self.structured:
            step = math.degrees(6 / max(self.shape))
            near = [self._match(image, angle) for angle in (-step, step)]
            if best.significance < CERTAIN or max(match.height for match in near) > best.height:
                angles = [*np.arange(-LARGEST_ANGLE, LARGEST_ANGLE, step), 180]
                turned = max((self._match(image, a) for a in angles), key=lambda m: m.height)
                if turned.height > 1.1 * best.height and turned.significance > SIGNIFICANT + 1:
                    best = turned
        return best if best.significance > SIGNIFICANT else None

    def _match(self, image: Array, angle: float) -> Match:
        turn = np.eye(3)
        if angle:
            centre = ((self.shape[1] - 1) / 2, (self.shape[0] - 1) / 2)
            turn[:2] = cv2.getRotationMatrix2D(centre, float(angle), 1)
            image = warp(image, turn, self.shape, cv2.INTER_LINEAR, cv2.BORDER_CONSTANT)
        down, across = zero = tuple(self.reach)
        surface = fft.irfft2(self.spectrum * fft.rfft2(image, self.padded), self.padded)
        surface = np.roll(surface, zero, (0, 1))[: 2 * down + 1, : 2 * across + 1]
        smooth = blur(surface, 0.8)
        # Chance correlations are largest where the images overlap most, so that sets the bar.
        spread, raw_spread = (
            max(robust_std(sample(values / self.overlap)), 1e-3) for values in (smooth, surface)
        )
        raw_at_zero, height = float(surface[zero]), float(smooth[zero])

        # A pattern fixed on the sensor correlates at zero shift alone, and the scene around
        # its shift too. So zero is judged by the ring of shifts next to it.
        surface[zero] = cv2.filter2D(surface, -1, RING)[zero]
        ring, smooth = cv2.filter2D(surface, -1, RING), blur(surface, 0.8)
        peak = np.unravel_index(smooth.argmax(), smooth.shape)
        broader = ring[peak] > max(ring[zero] + 3 * spread, SIGNIFICANT * spread)
        higher = surface[peak] > raw_at_zero + 4 * raw_spread
        shift = np.eye(3)
        if (broader or higher) and smooth[peak] > SIGNIFICANT * spread:
            shift[:2, 2], height = (peak[1] - across, peak[0] - down), float(smooth[peak])
        return Match(turn @ shift, height, height / spread)
