"""A model's PSNR on the user's own frames, with no clean image."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opd_tf.arrays import Array, select, spread_evenly
from opd_tf.errors import InputError
from opd_tf.frames.inputs import as_frames, channel_groups, channels_of
from opd_tf.frames.merge import Screened
from opd_tf.frames.missing import measured
from opd_tf.frames.quality import held_out_error
from opd_tf.frames.registration import Motion, Registration
from opd_tf.inference.fusion import NotOneScene
from opd_tf.inference.model import Model
from opd_tf.metrics import decibels

FOLDS = 4


@dataclass(frozen=True)
class Estimate:
    """Estimated PSNR of a model's result and of its input, for a peak of `data_range`."""

    psnr: float
    input_psnr: float
    data_range: float


class _Moments:
    """The count, sum and sum of squares of the frames' deviations, at each pixel."""

    def __init__(self, screened: Screened) -> None:
        self.screened = screened
        self.count, self.sum, self.squares = np.zeros((3, *screened.scene.shape))
        self.levels = np.zeros(screened.scene.shape[2])
        for deviation, offset, used, _ in screened.judge_all(range(len(screened))):
            self.levels += offset
            self.count += used
            self.sum += deviation
            self.squares += deviation**2

    @property
    def mean(self) -> Array:
        """The mean of the frames, in their own units."""
        deviation = self.sum / self.count.clip(1) + self.levels / len(self.screened)
        return (self.screened.scene + deviation) * self.screened.unit

    def errors(self, result: Array, index: int, fused: bool) -> tuple[float, float]:
        """Squared errors of a result and of its source: frame `index`, or all frames but it."""
        scene, unit = self.screened.scene, self.screened.unit
        frame, offset, used, _ = self.screened.judge(index)
        rest_count = (self.count - 1).clip(1)
        rest = (self.sum - frame) / rest_count
        variance = (self.squares - self.sum**2 / self.count.clip(1)) / rest_count
        estimate = measured(result) / unit - scene
        usable = used & (self.count >= 2) & ~np.isnan(estimate)
        if not usable.any():
            raise InputError("The frames share no measured pixels, so nothing can be estimated.")
        source, held, noise = (
            (rest, frame, variance / rest_count) if fused else (frame, rest, variance)
        )
        estimate -= (self.levels - offset) / (len(self.screened) - 1) if fused else offset
        error = held_out_error(estimate, source, held, noise)
        return float(error[usable].mean()) * unit**2, float(noise[usable].mean()) * unit**2


def check_range(data_range: float) -> float:
    """Return a PSNR's peak if it is usable."""
    if not 0 < data_range < np.inf:
        raise InputError(f"The data range must be a positive number. Received: {data_range}")
    return data_range


def estimate(
    model: Model,
    frames: Any,
    data_range: float | None = None,
    *,
    fused: bool = False,
    rgb: bool | None = None,
    motion: Motion | None = None,
) -> Estimate:
    """Like `estimate_psnr`, with the input's PSNR and the range that was used."""
    frames = as_frames(frames)
    if len(frames) < 2 + fused:
        raise InputError(
            f"This estimate needs at least {2 + fused} frames. Received: {len(frames)}"
        )
    if data_range is not None:
        check_range(data_range)
    moves = model.register(frames, motion)
    groups = channel_groups(frames[0].shape[2], rgb)
    moments = [_Moments(Screened(moves.apply(channels_of(frames, group)))) for group in groups]
    if not all(part.screened.agree for part in moments):
        raise NotOneScene("The frames differ by more than their noise, so none can score another.")
    # Clipped frames are biased witnesses, so results are given the same bias before scoring.
    errors, bias = [], model.fusion(frames, rgb=rgb, motion=moves).unclipped
    for index in spread_evenly(len(frames), FOLDS * (1 + fused)):
        if fused:
            rest = [other for other in range(len(frames)) if other != index]
            known = Registration([moves.transforms[other] for other in rest])
            result = model.fusion(select(frames, rest), rgb=rgb, motion=known, insist=True).image
        else:
            result = moves.transforms[index].apply(measured(model.denoise(frames[index], rgb=rgb)))
        errors += [
            m.errors((result - bias)[..., g], index, fused)
            for m, g in zip(moments, groups, strict=True)
        ]
    error, noise = np.mean(errors, axis=0).tolist()
    if not noise > 0:
        raise InputError("The frames are copies of one another, so they say nothing of the noise.")
    if not error > 0:
        raise InputError("The error is too small to estimate from so few pixels and frames.")
    if data_range is None:
        means = np.concatenate([part.mean[part.count > 0] for part in moments])
        data_range = float(np.ptp(means))
    return Estimate(decibels(data_range**2, error), decibels(data_range**2, noise), data_range)


def estimate_psnr(
    model: Model, frames: Any, data_range: float | None = None, **options: Any
) -> float:
    """Estimate the PSNR of `model.denoise` on one of `(m, H, W[, C])` repeats, from the others.

    Args:
        data_range: the peak. The default is the range of the frames' aligned mean.
        **options: `fused=True` scores the fusion of all frames but one instead, on that one.
            `rgb` and `motion` are as for `fuse`.
    """
    return estimate(model, frames, data_range, **options).psnr
