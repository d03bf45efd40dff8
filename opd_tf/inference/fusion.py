"""Fuses repeats: align, take the robust mean, denoise it, and hold that to the real noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from opd_tf.arrays import Array, blur
from opd_tf.errors import InputError
from opd_tf.frames.clipping import find_clipping
from opd_tf.frames.consensus import zeroed
from opd_tf.frames.inputs import channel_groups, channels_of
from opd_tf.frames.merge import Merged, Screened, mean_and_probe, merge
from opd_tf.frames.missing import filled
from opd_tf.frames.moving import moving_parts
from opd_tf.frames.registration import Progress, Registration, silent
from opd_tf.inference.choice import choose
from opd_tf.inference.flux import find_sources, keep_flux
from opd_tf.inference.hold import Held, hold
from opd_tf.metrics import decibels
from opd_tf.zoo.card import Card

PROBE_STEP = 0.2
LEAST_ISLANDS = 1e-3


class NotOneScene(InputError):
    """The frames differ by more than their noise, so averaging them would lose what they show."""


class Denoiser(Protocol):
    """What fusion needs of a model."""

    card: Card

    @property
    def matches(self) -> bool: ...

    def denoise(self, image: Array) -> Array: ...

    def match(self, frames: Sequence[Array], wanted: Array, progress: Progress) -> Array: ...


@dataclass(frozen=True)
class Fusion:
    """A fused `(H, W, C)` image, and the evidence behind it.

    Attributes:
        mean: the robust mean of the aligned frames.
        unclipped: what was added to undo the bias of clipped frames. Usually zero.
        rejected: at each `(H, W)` pixel, how many frames were left out.
        rejected_shares: the share of each frame's pixels that was left out.
        models: the model that was used for each group of channels.
        mean_error: the estimated mean squared error of `mean`.
        error: that of `image`, where the scene is still.
        matched: the share of the image that moved on its own, and was matched across frames.
    """

    image: Array
    mean: Array
    unclipped: Array
    registration: Registration
    rejected: Array
    rejected_shares: list[float]
    models: list[str]
    mean_error: float
    error: float
    matched: float = 0.0

    @property
    def gain(self) -> float:
        """The estimated gain over the mean, in dB."""
        return decibels(self.mean_error, self.error)


def _correct(model: Denoiser, screened: Screened, merged: Merged) -> Held:
    mean = filled(merged.mean)
    if model.card.fuse_rule == "mean-output":
        result, passed = _mean_of_outputs(model.denoise, screened, mean)
    else:
        result = model.denoise(mean)
        passed = (model.denoise(mean + PROBE_STEP * merged.probe) - result) / PROBE_STEP
    sources = find_sources(mean, merged.probe)
    removed, response = (keep_flux(x, sources) for x in (mean - result, merged.probe - passed))
    return hold(removed, merged.probe, response, merged.probed)


def _mean_of_outputs(
    denoise: Callable[[Array], Array], screened: Screened, mean: Array
) -> tuple[Array, Array]:
    """The mean of each frame's output, and the same odd-even difference that made the probe."""
    sums, counts = np.zeros((2, 2, *mean.shape), np.float32)
    for index in range(len(screened)):
        change = denoise(screened.frame(index)) - mean
        sums[index % 2] += zeroed(change)
        counts[index % 2] += ~np.isnan(change)
    average, difference = mean_and_probe(sums, counts)
    return mean + average, difference


def _mend_islands(
    model: Denoiser, screened: Screened, merged: Merged, image: Array, trust: float
) -> Array:
    """Where few frames contribute, use the first frame denoised on its own.

    Such a patch is noisier than its surroundings, and a blind network takes that for texture.
    """
    weight: Array = merged.alone.astype(np.float32)
    if screened.follow_first:
        weight = np.maximum(weight, (merged.rejected / np.float32(len(screened) / 2)).clip(0, 1))
    if weight.mean() < LEAST_ISLANDS:
        return image
    weight = trust * blur(weight.astype(np.float32), 1)
    return image + weight * zeroed(model.denoise(screened.frame(0)) - image)


def _follow_moving_parts(
    model: Denoiser, screened: Screened, mean: Array, image: Array, progress: Progress
) -> float:
    """Replace what moves in `image` by the first frame's matched patches. Returns that share."""
    weight = moving_parts(screened.sample, mean / screened.unit)
    wanted = (weight > 0.02) & ~np.isnan(screened.aligned[0]).any(axis=2, keepdims=True)
    if wanted.any():
        image += weight * wanted * zeroed(model.match(screened.aligned, wanted, progress) - image)
    return float(weight.mean())


def fuse(
    models: Sequence[Denoiser],
    frames: Sequence[Array],
    registration: Registration,
    rgb: bool | None = None,
    insist: bool = False,
    follow_first: bool = False,
    progress: Progress = silent,
) -> Fusion:
    """Fuse two or more `(H, W, C)` frames with the best of the models. The first is the default."""
    first, named = frames[0], {model.card.name: model for model in models}
    image, mean, unclipped = (np.zeros(first.shape, np.float32) for _ in range(3))
    rejected, shares = np.zeros(first.shape[:2], np.int32), np.zeros(len(frames))
    chosen, errors, matched = [], [], 0.0
    for group in channel_groups(first.shape[2], rgb):
        screened = Screened(registration.apply(channels_of(frames, group)), follow_first)
        if not (insist or screened.agree or models[0].matches):
            raise NotOneScene(
                "The frames differ by more than their noise once aligned, so they are not repeats "
                "of one scene. Use --each (denoise) to keep every frame, --window N (window) to "
                "let neighbours help, or --fuse (insist=True) to average them all the same."
            )
        merged = merge(screened, progress)
        chosen.append(choose({name: model.denoise for name, model in named.items()}, merged))
        model = named[chosen[-1]]
        held = _correct(model, screened, merged)
        mean[..., group], image[..., group] = merged.mean, merged.mean - held.correction
        image[..., group] = _mend_islands(model, screened, merged, image[..., group], held.trust)
        scaled = image[..., group] / screened.unit
        if clipping := find_clipping(screened.sample, scaled):
            unclipped[..., group] = clipping.undo(scaled) * screened.unit - image[..., group]
            image[..., group] += unclipped[..., group]
        if model.matches:
            share = _follow_moving_parts(model, screened, merged.mean, image[..., group], progress)
            matched = max(matched, share)
        errors.append((held.mean_error, held.error))
        np.maximum(rejected, merged.rejected[..., 0], out=rejected)
        np.maximum(shares, merged.rejected_shares, out=shares)
    unmeasured = np.isnan(mean)
    if unmeasured.any():
        with np.errstate(over="ignore"):
            image[unmeasured] = first[unmeasured]
    mean_error, error = np.mean(errors, axis=0).tolist()
    evidence = (registration, rejected, shares.tolist(), chosen, mean_error, error, matched)
    return Fusion(image, mean, unclipped, *evidence)
