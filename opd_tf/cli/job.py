"""Denoises one stack in the mode that the user, or the file, calls for."""

import math
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opd_tf import InputError, Model, NotOneScene
from opd_tf.arrays import Array
from opd_tf.cli.console import log, progress
from opd_tf.cli.report import Example
from opd_tf.files.formats import require_format
from opd_tf.files.stack import Place, Stack
from opd_tf.frames.rounding import rounding_costs
from opd_tf.inference.fusion import Fusion
from opd_tf.limits import check_fusable


def _like(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The input's type, unless that is boolean or a half float."""
    return dtype.newbyteorder("=") if dtype.kind in "iu" else np.promote_types(dtype, np.float32)


class Job:
    """One stack on its way to its outputs.

    Attributes:
        dtype: the type to write. It is final once `run` has returned.
        summary: what `run` did, in words.
        example: the first result and its evidence, if a report was asked for.
    """

    example: Example

    def __init__(
        self, model: Model, stack: Stack, outputs: Sequence[Path], args: Namespace
    ) -> None:
        self.model, self.stack, self.args = model, stack, args
        self.count = stack.outer.get(stack.repeat_axis, 1)
        self.fusing = self.count > 1 and not args.each and args.window is None
        if (
            self.fusing
            and not args.fuse
            and stack.metadata.depth_step
            and stack.outer.get("Z", 1) > 1
        ):
            raise InputError(
                f"{stack.path} holds {stack.outer['Z']} depths with a stated spacing, which are "
                "not repeats. Use --each, or --window N to let neighbouring slices help."
                + f" --fuse fuses the {self.count} time points at each depth."
                * (stack.repeat_axis != "Z")
            )
        if self.count > 1 and not args.each:
            check_fusable(stack.frame_shape)
        self.dtype = np.dtype(args.dtype) if args.dtype else _like(stack.data.dtype)
        self.formats = {require_format(path, writing=True) for path in outputs}
        merged = self.fusing or len(outputs) > 1
        left = {a: n for a, n in stack.outer.items() if not (merged and a == stack.repeat_axis)}
        for target in self.formats:
            target.check_layout(left, stack.frame_shape[2], stains=not stack.metadata.alpha)
            target.check_type(self.dtype)
        self._shown, self._costly = False, False
        self._notes: list[tuple[list[str], str, float, float, float, float]] = []
        self.summary = ""

    def run(self) -> Stack:
        """Compute the float32 result, and settle its type."""
        axis, name = self.stack.repeat_axis, self.model.card.name
        if self.fusing:
            result = self.stack.with_frames(self._fused(), without=axis)
            self.summary = self._describe_fusions()
        else:
            result = self.stack.with_frames(self._frame_by_frame())
            count = math.prod(self.stack.outer.values())
            how = f"in windows of {self.args.window}" if self.args.window else "one by one"
            what = f"{count} frames {how}" if count > 1 else "one image"
            self.summary = f"Denoised {what} with the {name} model."
        if self._costly and self.args.dtype:
            log.warning("Rounding to %s costs more than the noise that is left.", self.dtype.name)
        elif self._costly:
            why = f"Rounding to {self.dtype.name} would cost more than the noise that is left"
            self.dtype = np.dtype(np.float32)
            for target in self.formats:
                target.check_type(self.dtype, f"{why}, and ")
            log.info("%s.", why)
        return result

    def _fused(self) -> Iterator[tuple[Place, Array]]:
        stack, args = self.stack, self.args
        for place in stack.places(without=stack.repeat_axis):
            frames = stack.repeats(place)
            try:
                fusion = self.model.fusion(
                    frames, rgb=stack.rgb, motion=args.motion, insist=args.fuse, progress=progress
                )
            except NotOneScene as error:
                raise InputError(
                    f"The {self.count} frames of {stack.path} differ by more than their noise once "
                    "aligned. Use --each to keep every frame, --window N to let neighbours help, "
                    "or --fuse to average them all the same."
                ) from error
            moves, left_out = fusion.registration, float(fusion.rejected.sum())
            facts = (moves.motion, moves.drift, left_out, fusion.gain, fusion.matched)
            self._notes.append((fusion.models, *facts))
            yield (
                place,
                self._finish({**place, stack.repeat_axis: 0}, frames[0], fusion.image, fusion),
            )

    def _frame_by_frame(self) -> Iterator[tuple[Place, Array]]:
        stack, axis = self.stack, self.stack.repeat_axis
        places = list(stack.places(without=axis))
        for step in progress(range(len(places) * self.count), "Frames"):
            place, index = places[step // self.count], step % self.count
            frames = stack.repeats(place)
            source = frames[index]
            if self.args.window is None:
                result = self.model.denoise(source, rgb=stack.rgb, progress=progress)
            else:
                window = self.model.window(
                    frames, self.args.window, rgb=stack.rgb, motion=self.args.motion
                )
                result = window[index]
            place = {**place, axis: index} if axis else place
            yield place, self._finish(place, source, result)

    def _finish(
        self, place: Place, source: Array, result: Array, fusion: Fusion | None = None
    ) -> Array:
        """Note what rounding would do to a result, and give it back the input's alpha."""
        if self.args.report and not self._shown:
            self.example, self._shown = Example(source, result, self.stack.rgb, fusion), True
        if self.dtype.kind != "f":
            limits, low, high = np.iinfo(self.dtype), float(source.min()), float(source.max())
            if low < limits.min - 0.5 or high > limits.max + 0.5:
                raise InputError(f"{self.dtype.name} cannot hold the values {low:g} to {high:g}.")
            given, left = (fusion.mean, fusion.error or math.inf) if fusion else (source, math.inf)
            self._costly = self._costly or rounding_costs(
                given, result, left, self.dtype.itemsize == 1
            )
        if self.stack.metadata.alpha:
            return np.concatenate([result, self.stack.frame(place)[..., -1:]], axis=2, dtype="f4")
        return result

    def _describe_fusions(self) -> str:
        models, motions, drifts, left_out, gains, matched = zip(*self._notes, strict=True)
        names = " and ".join(sorted({name for group in models for name in group}))
        chosen = ", chosen on held-out frames" * (self.args.model is None)
        kinds = ", ".join(sorted(set(motions) - {"none"}))
        images = "one image" if len(gains) == 1 else f"one image at each of {len(gains)} places"
        return (
            f"Fused {self.count} frames into {images} with the {names} model{chosen}. "
            + (f"Motion: {kinds}, up to {max(drifts):.1f} px. " if kinds else "No motion found. ")
            + f"Left out {sum(left_out):,.0f} pixels that disagreed with the other frames. "
            * any(left_out)
            + f"Matched {np.mean(matched):.1%} of the image, which moved on its own. "
            * any(matched)
            + f"Estimated gain over the aligned mean: {np.mean(gains):.1f} dB."
        )
