"""Noisy `(batch, H, W, C)` images to check an export on, and to calibrate int8 on."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from skimage import data

from opd_tf.arrays import Array, LazyFrames, blur, spread_evenly
from opd_tf.errors import InputError
from opd_tf.files.reader import expand, open_file
from opd_tf.frames.inputs import as_frames, as_image, channel_groups, check_channels_last
from opd_tf.frames.missing import filled, measured
from opd_tf.inference.model import Model
from opd_tf.training import noise
from opd_tf.zoo.store import any_channels

ODD_SHAPES = ((2, 37, 53, 3), (1, 97, 131, 1), (1, 5, 33, 2))
CROP = 128
CROPS = 32


def _in_units(model: Model, image: Array) -> Array:
    """From 0 to 1 to the range that a network was made for, where it was made for one."""
    offset, scale = getattr(model.network, "offset", 0), getattr(model.network, "scale", 255)
    return (offset + scale * image).astype(np.float32)


def repeats(model: Model, shape: tuple[int, ...]) -> Array:
    """A piece of a photo under fresh noise, `shape[0]` times."""
    count, height, width, channels = shape
    clean = data.astronaut()[80 : 80 + height, 160 : 160 + width, :channels] / 255
    return _in_units(model, clean + np.random.default_rng(0).normal(0, 0.1, (count, *clean.shape)))


def odd_sizes(model: Model) -> list[Array]:
    """Colour, grey and two stains, at sizes that are no multiple of any stride."""
    return [repeats(model, shape) for shape in ODD_SHAPES]


def in_keras(model: Model, batches: Sequence[Array]) -> list[Array]:
    """What an export must return. `denoise` would not do, as it may run a TFLite file itself."""
    return [any_channels(model.network, batch, model.card.colour).numpy() for batch in batches]


def _crop(rng: np.random.Generator, image: Array) -> Array:
    top, left = (rng.integers(max(1, size - CROP + 1)) for size in image.shape[:2])
    return image[top : top + CROP, left : left + CROP]


def simulated(model: Model) -> list[Array]:
    """Colour, grey and stars, under weak to strong noise of several kinds."""
    rng, photo = np.random.default_rng(0), data.astronaut() / np.float32(255)
    points = rng.random((512, 512, 1), np.float32) ** 4000
    scenes = (photo, data.camera()[..., None] / np.float32(255), photo, 0.05 + 6 * blur(points, 1))
    kinds = (
        (noise.gaussian, 3, 60),
        (noise.gaussian, 3, 60),
        (noise.poisson, 10, 1000),
        (noise.correlated, 3, 30),
        (noise.speckle, 1, 12),
    )
    crops = []
    for index in range(CROPS):
        add, low, high = kinds[index % len(kinds)]
        clean = _crop(rng, scenes[index % len(scenes)])
        crops.append(_in_units(model, add(rng, clean, 1, noise.log_uniform(rng, low, high))))
    return crops


def _file(path: Path, axes: str | None) -> tuple[Sequence[Array], bool | None]:
    stack = open_file(path, axes)
    places = list(stack.places())
    return LazyFrames(
        len(places), lambda i: stack.frame(places[i])[..., : stack.colours]
    ), stack.rgb


def _sources(images: Any, axes: str | None) -> Iterator[tuple[Sequence[Array], bool | None]]:
    """Each source's frames, and whether they are RGB."""
    if isinstance(images, np.ndarray) and images.ndim > 2:
        yield as_frames(images), None
        return
    for item in images if isinstance(images, list | tuple) else [images]:
        if isinstance(item, str | os.PathLike):
            yield from (_file(path, axes) for path in expand([Path(item)]))
        else:
            image = as_image(item, "An image to calibrate on")
            check_channels_last(image.shape)
            yield [image], None


def from_user(images: Any, axes: str | None) -> list[Array]:
    """Crops from all over some paths, `(H, W[, C])` images or one `(m, H, W[, C])` array."""
    rng, crops = np.random.default_rng(0), []
    frames = [(f, index, rgb) for f, rgb in _sources(images, axes) for index in range(len(f))]
    chosen = spread_evenly(len(frames), CROPS)
    for source, index, rgb in (frames[number] for number in chosen):
        frame = source[index]
        for _ in range(CROPS // len(chosen)):
            crop = filled(measured(_crop(rng, frame)))
            crops += [crop[None, ..., group] for group in channel_groups(crop.shape[2], rgb)]
    crops = [crop for crop in crops if np.ptp(crop, axis=(1, 2)).any()]
    if not crops:
        raise InputError("Calibration needs noisy images, and these are missing or flat.")
    return [crops[number] for number in spread_evenly(len(crops), 4 * CROPS)]
