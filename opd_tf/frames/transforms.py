"""Moves that lay a frame over the first one. Pixels that a frame does not cover become NaN."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from opd_tf.arrays import Array
from opd_tf.frames.missing import filled


def warp(image: Array, matrix: Array, shape: tuple[int, ...], method: int, border: int) -> Array:
    """Sample `image` at `matrix @ (x, y, 1)` for each pixel of an image of the given shape."""
    flags = method | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(image, matrix[:2], (shape[1], shape[0]), flags=flags, borderMode=border)
    return moved.reshape(*shape[:2], *image.shape[2:])


@dataclass(frozen=True)
class Affine:
    """A 3x3 matrix from the first frame's `(x, y, 1)` to this frame's, in frames of `shape`."""

    shape: tuple[int, ...]
    matrix: Array = field(default_factory=lambda: np.eye(3))

    @property
    def shift(self) -> tuple[float, float]:
        """How far the centre of the scene has moved in this frame, as `(dx, dy)`."""
        centre = np.array([(self.shape[1] - 1) / 2, (self.shape[0] - 1) / 2, 1])
        dx, dy, _ = self.matrix @ centre - centre
        return float(dx), float(dy)

    @property
    def rotation(self) -> float:
        """In degrees."""
        (a, b, _), (c, d, _), _ = self.matrix
        return math.degrees(math.atan2(c - b, a + d))

    def apply(self, frame: Array) -> Array:
        """Whole-pixel shifts copy values. Others use Lanczos, which keeps noise nearly white."""
        if (self.matrix == np.eye(3)).all():
            return frame
        if (self.matrix[:2, :2] == np.eye(2)).all() and not (self.matrix % 1).any():
            dx, dy = self.matrix[:2, 2].astype(int)
            return _shifted(frame, dx, dy)
        shape, whole = frame.shape, filled(frame)
        groups = [np.ascontiguousarray(whole[..., c : c + 3]) for c in range(0, shape[2], 3)]
        moved = np.concatenate(
            [warp(g, self.matrix, shape, cv2.INTER_LANCZOS4, cv2.BORDER_REFLECT) for g in groups], 2
        )
        inside = np.ones(shape[:2], np.uint8)
        moved[warp(inside, self.matrix, shape, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT) == 0] = (
            np.nan
        )
        for channel in range(shape[2] if whole is not frame else 0):
            holes = np.isnan(frame[..., channel]).astype(np.uint8)
            holes = warp(holes, self.matrix, shape, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
            moved[..., channel][holes > 0] = np.nan
        return moved


def _shifted(frame: Array, dx: int, dy: int) -> Array:
    def spans(size: int, by: int) -> tuple[slice, slice]:
        length = max(0, size - abs(by))
        return slice(max(0, -by), max(0, -by) + length), slice(max(0, by), max(0, by) + length)

    (rows, from_rows), (columns, from_columns) = (
        spans(frame.shape[0], dy),
        spans(frame.shape[1], dx),
    )
    moved = np.full_like(frame, np.nan)
    moved[rows, columns] = frame[from_rows, from_columns]
    return moved


@dataclass(frozen=True)
class AScanShift:
    """One sideways shift, and an axial shift for each A-scan, all in whole pixels."""

    sideways: int
    axial: Array
    rotation = 0.0

    @property
    def shift(self) -> tuple[float, float]:
        """The sideways shift and the mean axial one."""
        return float(self.sideways), float(self.axial.mean())

    def apply(self, frame: Array) -> Array:
        """Move each column. Values are copied, so the speckle keeps its statistics."""
        frame = _shifted(frame, self.sideways, 0)
        for depth in np.unique(self.axial):
            columns = self.axial == depth
            frame[:, columns] = _shifted(frame[:, columns], 0, int(depth))
        return frame


Transform = Affine | AScanShift
