"""The model that users hold, and `load`."""

from __future__ import annotations  # signatures stay readable without importing Keras

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from opd_tf.arrays import Array, LazyFrames, select
from opd_tf.errors import InputError
from opd_tf.files.atomic import atomic_path
from opd_tf.frames.inputs import as_frames, as_image, channel_groups, check_channels_last
from opd_tf.frames.registration import Motion, Progress, Registration, register, silent
from opd_tf.inference.engine import Engine
from opd_tf.inference.fusion import Fusion, fuse
from opd_tf.inference.tiling import MATCHING_TILE, TILE, run_tiled
from opd_tf.limits import check_fusable
from opd_tf.quiet import quiet_tensorflow
from opd_tf.zoo import registry
from opd_tf.zoo.card import Card

if TYPE_CHECKING:
    from opd_tf.export import Report
    from opd_tf.networks import Network

DEFAULT = "general"
RIVALS = ("gaussian", "oct", "poisson")


class Model:
    """A denoiser. Results are float32, in the input's shape and units.

    Three channels are RGB unless `rgb=False` says that they are stains. Other channels are
    denoised one by one. NaN, infinite and marker pixels (1e30 and beyond) stay as they are.
    Threads may share a model, and its pickle holds all that another machine needs.

    Example:
        >>> model = opd_tf.load("gaussian")
        >>> model.denoise(frames[0]).shape == model.fuse(frames).shape
        True
    """

    def __init__(self, card: Card, source: Path | Network, chooses: bool = False) -> None:
        self.card, self._engine, self._chooses = card, Engine(card, source), chooses

    def __repr__(self) -> str:
        return f"<opd_tf.Model {self.card.name!r}: {self.card.description}>"

    @property
    def network(self) -> Network:
        """The `keras.Model`. Training it in place changes what this model does and saves."""
        return self._engine.network

    @property
    def matches(self) -> bool:
        """Whether the network matches recurring patterns, and so can fuse parts that move."""
        return self.card.architecture["name"] == "patterns"

    def match(self, frames: Sequence[Array], wanted: Array, progress: Progress = silent) -> Array:
        """For `fuse`: the first aligned frame, from matches in all, where `wanted` is true."""
        return self._engine.burst_matcher(frames, wanted, self.card.colour, progress)

    def denoise(
        self,
        image: Any,
        *,
        rgb: bool | None = None,
        tile: int | None = None,
        progress: Progress = silent,
    ) -> Array:
        """Denoise one `(H, W)` or `(H, W, C)` image, in tiles of about `tile` pixels a side."""
        if tile is None:
            tile = MATCHING_TILE if self.matches else TILE
        if tile < 1:
            raise InputError(f"tile must be a positive number of pixels. Received: {tile}")
        pixels = as_image(image)
        if rgb is None:
            check_channels_last(pixels.shape)
        result = np.empty(pixels.shape, np.float32)
        geometry = (tile, self.card.margin, self.card.multiple)
        for group in channel_groups(pixels.shape[2], rgb):
            run_tiled(self._run, pixels[..., group], result[..., group], geometry, progress)
        return result.reshape(np.shape(image))

    def _run(self, tile: Array) -> Array:
        """Grey that was saved as three equal channels comes back as three equal channels."""
        grey = tile.shape[2] == 3 and all(
            np.array_equal(tile[..., 0], tile[..., c]) for c in (1, 2)
        )
        return self._engine(tile[..., :1]).repeat(3, axis=2) if grey else self._engine(tile)

    def fuse(
        self,
        frames: Any,
        *,
        rgb: bool | None = None,
        motion: Motion | None = None,
        insist: bool = False,
    ) -> Array:
        """Fuse `(m, H, W[, C])` repeats of one scene into one image, aligned to `frames[0]`.

        Args:
            motion: `auto`, `none`, `translation`, `affine` or `a-scan`. The default is the card's.
            insist: fuse even frames that differ by more than their noise.
        """
        if len(as_frames(frames)) == 1:
            return self.denoise(frames[0], rgb=rgb)
        fusion = self.fusion(frames, rgb=rgb, motion=motion, insist=insist)
        return fusion.image.reshape(np.shape(frames[0]))

    def fusion(
        self,
        frames: Any,
        *,
        rgb: bool | None = None,
        motion: Motion | Registration | None = None,
        insist: bool = False,
        progress: Progress = silent,
    ) -> Fusion:
        """Like `fuse` for m >= 2, with the shifts, rejected pixels, model chosen and gain."""
        frames = as_frames(frames)
        if len(frames) < 2:
            raise InputError("Evidence about a fusion needs at least two frames. Received: 1")
        check_fusable(frames[0].shape)
        moves = (
            motion if isinstance(motion, Registration) else self.register(frames, motion, progress)
        )
        return fuse(self._candidates(moves), frames, moves, rgb, insist, progress=progress)

    def window(
        self, frames: Any, size: int, *, rgb: bool | None = None, motion: Motion | None = None
    ) -> Sequence[Array]:
        """Each frame of a movie or volume, fused with those of its `size - 1` nearest neighbours'
        pixels that agree with it. A frame is computed when it is indexed."""
        if size < 1:
            raise InputError(f"The window must hold at least one frame. Received: {size}")
        images, shape = as_frames(frames), np.shape(frames[0])

        check_fusable(images[0].shape)

        def compute(index: int) -> Array:
            near = range(max(0, index - size), min(len(images), index + size))
            burst = select(images, sorted(near, key=lambda other: abs(other - index))[:size])
            if len(burst) == 1:
                return self.denoise(burst[0], rgb=rgb).reshape(shape)
            # One model serves every frame, since a choice made afresh for each would flicker.
            fusion = fuse([self], burst, self.register(burst, motion), rgb, follow_first=True)
            return fusion.image.reshape(shape)

        return LazyFrames(len(images), compute)

    def register(
        self, frames: Any, motion: Motion | None = None, progress: Progress = silent
    ) -> Registration:
        """Find each frame's move against the first, as `fuse` does."""
        return register(as_frames(frames), motion or cast(Motion, self.card.motion), progress)

    def _candidates(self, moves: Registration) -> list[Model]:
        """A model made for one kind of scan competes only on frames that moved as those do."""
        rivals = [_rival(name) for name in RIVALS if self._chooses]
        return [self, *(r for r in rivals if r.card.motion in ("auto", moves.motion))]

    def save(self, folder: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a folder that `load` opens: a SavedModel, a TFLite file and a card."""
        registry.check_destination(Path(folder), overwrite)
        with atomic_path(Path(folder), overwrite=True) as draft:
            self._engine.write(draft)

    def export(
        self,
        path: str | os.PathLike[str],
        format: str = "tflite",
        *,
        overwrite: bool = False,
        **options: Any,
    ) -> Report:
        """Write the network for another runtime, once it has matched Python in that runtime.

        Registration and the choice of a model stay outside an export.

        Args:
            format: `tflite` or `onnx` for one file, `serving` for a TF Serving folder.
            options: those of `opd_tf.export.export`, such as `precision` and `calibrate`.
        """
        from opd_tf.export import export

        return export(self, Path(path), format, overwrite=overwrite, **options)


def _searching(model: Model, settings: dict[str, Any]) -> Model:
    """The same weights, with other settings of the search."""
    if not model.matches:
        raise InputError(
            f"Only a patterns model takes {', '.join(settings)}. Received: {model.card.name!r}"
        )
    with quiet_tensorflow():
        from opd_tf.networks import build_network

        architecture = {**model.card.architecture, **settings}
        network = build_network(**architecture)
        network.set_weights(model.network.get_weights())
    card = replace(model.card, architecture=architecture, scores={})
    return Model(replace(card, margin=network.margin, multiple=network.multiple), network)


def load(
    model: str | os.PathLike[str] | None = None,
    *,
    window: int | None = None,
    stride: int | None = None,
    block: int | None = None,
    match_only: bool | None = None,
) -> Model:
    """Open a zoo model by name, or a model folder, after checking its format and hashes.

    With no argument it is the `general` model, whose `fuse` may pick another zoo model that
    scores better on the frames at hand. A name opens its newest version, and `oct/1` an earlier.

    Args:
        window: for a patterns model, the side of the square in which matches are sought.
        stride: the pixels between its reference patches. Weights suit the stride they learned at.
        block: the side of the squares of references that share their candidates.
        match_only: skip its regression network.
    """
    folder = registry.find(DEFAULT if model is None else model)
    stored = Model(Card.read(folder), folder, chooses=model is None)
    search = {"window": window, "stride": stride, "block": block, "match_only": match_only}
    settings = {name: value for name, value in search.items() if value is not None}
    return _searching(stored, settings) if settings else stored


_rival = cache(load)
