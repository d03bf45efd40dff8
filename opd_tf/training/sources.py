"""Turns what the user passes as `scenes` into training and validation sources."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from opd_tf.arrays import Array
from opd_tf.errors import InputError
from opd_tf.files import open_file, open_stack, read_image
from opd_tf.files.reader import list_folder
from opd_tf.frames.inputs import as_frames, as_image
from opd_tf.frames.registration import Progress, silent
from opd_tf.training.bursts import SceneBursts, SimulatedBursts, split
from opd_tf.training.pipeline import make_dataset
from opd_tf.training.recipe import Recipe, load_recipe
from opd_tf.training.scenes import Scene, UnusableScene, prepare

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Data:
    """A run's data.

    Attributes:
        signature: each item's shape and checksum, which a resumed run must match.
        colour: whether any of it is RGB.
        offset, scale: how the sources' values relate to the user's, where one map serves all.
    """

    training: SceneBursts | SimulatedBursts
    validation: SceneBursts | SimulatedBursts
    signature: list[str]
    colour: bool
    offset: float = 0.0
    scale: float = 1.0

    def following(self, recipe: Recipe) -> Data:
        """The same scenes and split, drawn as another recipe says."""
        # Where there are real scenes, they alone validate.
        real = recipe if recipe.from_photos else recipe.model_copy(update={"simulate": ()})
        return replace(
            self,
            training=replace(self.training, recipe=recipe),
            validation=replace(self.validation, recipe=real),
        )


def _items(scenes: Any, rank: int) -> list[Any]:
    """A list of paths and arrays. A bare array is one item unless it has an axis to spare."""
    if isinstance(scenes, str | os.PathLike):
        return [scenes]
    if isinstance(scenes, np.ndarray):
        plain_rank = scenes.ndim - (scenes.ndim > rank and scenes.shape[-1] <= 4)
        return list(scenes) if plain_rank > rank else [scenes]
    return list(scenes)


def _walk(path: Path, axes: str | None) -> Iterator[Path]:
    """Scenes under a path: each multi-frame file, and each folder of like single frames."""
    if not path.is_dir():
        yield path
        return
    files, folders = list_folder(path)
    stacks = (open_file(file, axes) for file in files)
    kinds = {(stack.repeat_axis, stack.data.shape) for stack in stacks}
    if len(files) > 1 and len(kinds) == 1 and not kinds.pop()[0]:
        yield path
    else:
        yield from files
    for folder in folders:
        yield from _walk(folder, axes)


def _bursts(
    scenes: Any, axes: str | None, rgb: bool | None
) -> Iterator[tuple[str, Sequence[Array], bool | None]]:
    for number, item in enumerate(_items(scenes, rank=3)):
        if not isinstance(item, str | os.PathLike):
            yield f"scene {number}", as_frames(item), rgb
            continue
        for path in _walk(Path(item), axes):
            stack = open_stack([path], axes)
            for place in stack.places(without=stack.repeat_axis):
                yield str(path), stack.repeats(place), stack.rgb and rgb is not False


def _checksum(array: Array) -> str:
    return f"{array.shape} {np.nansum(array, dtype=np.float64):.6g}"


def from_scenes(
    scenes: Any,
    recipe: Recipe,
    units: Mapping[str, float] | None = None,
    axes: str | None = None,
    rgb: bool | None = None,
    progress: Progress = silent,
) -> Data:
    """Align noisy scenes and split them. Those that cannot be used are named and left out.

    Each scene is scaled on its own, unless the network has `units`. Then one map serves all:
    the given `offset` and `scale`, or if there are none, one that spans the data.
    """
    bursts, usable, faults = list(_bursts(scenes, axes, rgb)), [], []
    for index in progress(range(len(bursts)), "Aligning"):
        name, frames, colours = bursts[index]
        try:
            usable.append(prepare(name, frames, colours, recipe.motion))
        except UnusableScene as error:
            faults.append(f"{name}: {error}")
    if not usable:
        cause = faults[0] if faults else "no image files were found"
        raise InputError(f"No scene can be trained on ({cause}).")
    for fault in faults:
        log.warning("Left out %s.", fault)
    every = [scene for parts in usable for scene in parts]
    offset = min(scene.offset for scene in every)
    scale = max(scene.offset + scene.scale for scene in every) - offset

    if units:
        offset, scale = units["offset"], units["scale"]

    def source(scenes: Sequence[Sequence[Scene]]) -> SceneBursts:
        flat = [scene for parts in scenes for scene in parts]
        if units is not None:
            flat = [
                replace(s, offset=offset, scale=scale, noise=s.noise * s.scale / scale)
                for s in flat
            ]
        return SceneBursts(flat, recipe)

    if len(usable) > 1:
        training, validation = map(source, split(usable, recipe))
    else:
        training, validation = (
            source([half]) for half in zip(*map(Scene.halves, every), strict=True)
        )
    signature = [f"{scene.count} x {_checksum(scene.frames[0,])}" for scene in every]
    colour = any(scene.frames.shape[3] == 3 for scene in every)
    return Data(training, validation, signature, colour, offset, scale).following(recipe)


def _photo_files(path: Path) -> Iterator[Path]:
    files, folders = list_folder(path) if path.is_dir() else ([path], [])
    yield from files
    for folder in folders:
        yield from _photo_files(folder)


def from_photos(photos: Any, recipe: Recipe) -> Data:
    """Hold clean photos in memory, to be given the recipe's simulated noise."""
    images: list[Array] = []
    for item in _items(photos, rank=2):
        is_path = isinstance(item, str | os.PathLike)
        images += map(read_image, _photo_files(Path(item))) if is_path else [as_image(item)]
    for image in images:
        in_range = image.dtype.kind == "u" or 0 <= image.min() <= image.max() <= 1
        if image.shape[2] not in (1, 3) or not in_range or image.dtype.kind not in "uf":
            raise InputError(
                "Clean photos must be grey or RGB, as unsigned integers or floats from 0 to 1. "
                f"Received: {image.shape} {image.dtype}"
            )
    if len(images) < 2:
        raise InputError(
            f"Simulated noise needs at least two clean photos. Received: {len(images)}"
        )
    training, validation = (SimulatedBursts(part, recipe) for part in split(images, recipe))
    colour = any(image.shape[2] == 3 for image in images)
    scale = 1.0 if images[0].dtype.kind == "f" else float(np.iinfo(images[0].dtype).max)
    return Data(training, validation, [_checksum(image) for image in images], colour, 0.0, scale)


def datasets(
    scenes: Any, recipe: str | os.PathLike[str] | Recipe | None = None, **settings: Any
) -> tuple[tf.data.Dataset, tf.data.Dataset]:
    """An endless training dataset and a short validation one, for use with plain `fit`.

    Both give `(frames, targets)` of shape `(batch, m, H, W, 3)`, spanning about 0 to 1.
    `scenes`, `recipe` and `settings` are as for `train`, but `balance` is off unless set here.
    """
    plan = load_recipe(recipe, **{"balance": 0, **settings})
    data = from_photos(scenes, plan) if plan.from_photos else from_scenes(scenes, plan)
    held_out = make_dataset(data.validation, load_recipe(plan, balance=0)).take(8).cache()
    return make_dataset(data.training, plan), held_out
