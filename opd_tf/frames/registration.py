"""Aligns frames to the first, choosing the kind of motion when the user names none."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import numpy as np

from opd_tf.arrays import Array, LazyFrames, blur, box, spread_evenly
from opd_tf.errors import InputError
from opd_tf.frames.affine import AffineAligner
from opd_tf.frames.ascan import AScanAligner
from opd_tf.frames.features import grey
from opd_tf.frames.missing import measured
from opd_tf.frames.transforms import Affine, AScanShift, Transform
from opd_tf.threads import mapped

Motion = Literal["auto", "none", "translation", "affine", "a-scan"]
Progress = Callable[[range, str], Iterable[int]]
Aligner = AffineAligner | AScanAligner

SMALLEST_SIDE = 24
LARGEST_SIDE = 32000
LAYERED = 2.0


def silent(steps: range, label: str) -> Iterable[int]:
    """A `Progress` that shows nothing."""
    return steps


@dataclass(frozen=True)
class Registration:
    """One move for each frame."""

    transforms: Sequence[Transform]

    @property
    def motion(self) -> str:
        """The most general kind of move that was found."""
        scans = [move for move in self.transforms if isinstance(move, AScanShift)]
        if any(move.sideways or move.axial.any() for move in scans):
            return "a-scan"
        matrices = [move.matrix for move in self.transforms if isinstance(move, Affine)]
        if any((matrix[:2, :2] != np.eye(2)).any() for matrix in matrices):
            return "affine"
        return "translation" if any(matrix[:2, 2].any() for matrix in matrices) else "none"

    @property
    def drift(self) -> float:
        """The largest shift, in pixels."""
        return max(float(np.hypot(*move.shift)) for move in self.transforms)

    def apply(self, frames: Sequence[Array]) -> Sequence[Array]:
        """The aligned float32 frames, computed when used, with NaN where nothing was measured."""
        return LazyFrames(len(frames), lambda n: self.transforms[n].apply(measured(frames[n])))


def _layered(image: Array) -> bool:
    """Whether the structure runs mostly across the image, as a retina's layers do."""
    smooth = blur(image, 3)
    return float(np.diff(smooth, axis=0).var()) > LAYERED * float(np.diff(smooth, axis=1).var())


def _scans_fit_better(reference: Array, images: list[Array], aligners: list[Aligner]) -> bool:
    """Whether the second aligner, by A-scan, finds a bend, and fits about as well as the first.

    The first is given no credit for a small lead, which resampling earns by smoothing the noise.
    """
    misfits, bent = np.zeros(2), False
    for image in images:
        moves = [aligner.align(image) or Affine(image.shape) for aligner in aligners]
        bent |= isinstance(moves[1], AScanShift) and bool(np.ptp(moves[1].axial))
        differences = np.stack([move.apply(image[..., None])[..., 0] - reference for move in moves])
        differences[:, np.isnan(differences).any(axis=0)] = 0
        misfits += [np.mean((box(d, 5) - box(d, 41)) ** 2) for d in differences]
    return bent and bool(misfits[1] < 1.05 * misfits[0])


def _aligner(frames: Sequence[Array], anchor: int, motion: Motion) -> Aligner:
    frame = frames[anchor]
    reference = grey(frame)
    if motion == "a-scan":
        return AScanAligner(reference)
    aligners: list[Aligner] = [AffineAligner(reference, rotate=motion != "translation")]
    if motion == "auto" and frame.shape[2] == 1 and frame.size < 2**23 and _layered(reference):
        aligners.append(AScanAligner(reference))
        trials = [grey(frames[n]) for n in spread_evenly(len(frames), 4) if n != anchor]
        return aligners[_scans_fit_better(reference, trials, aligners)]
    return aligners[0]


def _aligned(aligner: Aligner, frame: Array) -> Transform | None:
    return aligner.align(grey(frame))


def register(
    frames: Sequence[Array], motion: Motion = "auto", progress: Progress = silent
) -> Registration:
    """Find each `(H, W, C)` frame's move against the first. A frame with no match stays put."""
    if motion not in get_args(Motion):
        raise InputError(
            f"motion must be one of {', '.join(get_args(Motion))}. Received: {motion!r}"
        )
    shape = frames[0].shape[:2]
    moves: list[Transform | None] = [None] * len(frames)
    if motion != "none" and len(frames) > 1 and min(shape) >= SMALLEST_SIDE:
        if max(shape) > LARGEST_SIDE:
            raise InputError(
                f"Frames can be aligned up to {LARGEST_SIDE:,} pixels a side. Received: {shape}. "
                "Use --motion none."
            )
        # A first frame that shows nothing, such as a blink, hands its role to the second.
        for anchor in range(1 if len(frames) < 3 else 2):
            align = partial(_aligned, _aligner(frames, anchor, motion))
            indices = progress(range(anchor + 1, len(frames)), "Aligning")
            moves[anchor + 1 :] = mapped(align, (frames[index] for index in indices))
            if any(moves):
                break
    return Registration([move or Affine(shape) for move in moves])
