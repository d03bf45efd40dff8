"""Array types and the few image filters that every part uses. Images here are `(H, W, C)`."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def blur(image: Array, sigma: float) -> Array:
    """Gaussian blur that keeps the shape, a single channel included."""
    return cv2.GaussianBlur(image, (0, 0), sigma).reshape(image.shape)


def box(image: Array, size: int) -> Array:
    """The mean of the `size` x `size` pixels around each pixel."""
    return cv2.blur(image, (size, size)).reshape(image.shape)


def resize(image: Array, shape: tuple[int, ...]) -> Array:
    """Resample to `shape[:2]`: by area when shrinking, linearly when growing."""
    method = cv2.INTER_AREA if shape[0] < image.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(image, (shape[1], shape[0]), interpolation=method).reshape(
        *shape[:2], *image.shape[2:]
    )


def shrink(image: Array, factor: int) -> Array:
    """Average blocks of `factor` x `factor` pixels, mirroring to complete the last."""
    if factor == 1:
        return image
    whole, (down, across) = image, (-size % factor for size in image.shape[:2])
    if down or across:
        whole = cv2.copyMakeBorder(image, 0, down, 0, across, cv2.BORDER_REFLECT)
    shape = (whole.shape[0] // factor, whole.shape[1] // factor)
    return resize(whole, shape).reshape(*shape, *image.shape[2:])


def grow(blocks: Array, factor: int, shape: tuple[int, ...]) -> Array:
    """Undo `shrink` smoothly, for an image of the given shape."""
    whole = resize(blocks, (blocks.shape[0] * factor, blocks.shape[1] * factor))
    return whole[: shape[0], : shape[1]]


def robust_std(values: Array) -> float:
    """The standard deviation of zero-mean Gaussian values, whatever a minority of them does."""
    return 1.4826 * float(np.median(np.abs(values))) if values.size else 0.0


def magnitude(image: Array) -> float:
    """A power of two near the largest value. Dividing by it keeps squares within float32."""
    largest = max(float(np.fmax.reduce(image, axis=None)), -float(np.fmin.reduce(image, axis=None)))
    return 2.0 ** np.frexp(largest)[1].item() if largest > 0 else 1.0


class LazyFrames(Sequence[Array]):
    """Frames that are read or computed each time they are used, so a long stack needs no memory."""

    def __init__(self, count: int, read: Callable[[int], Array]) -> None:
        self._count, self._read = count, read

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._read(range(self._count)[index])


def select(frames: Sequence[Array], indices: Sequence[int]) -> Sequence[Array]:
    """Some of the frames, in the given order, without reading any."""
    return LazyFrames(len(indices), lambda index: frames[indices[index]])


def spread_evenly(count: int, most: int) -> list[int]:
    """Up to `most` of the indices below `count`, evenly spaced from the first to the last."""
    return [round(index) for index in np.linspace(0, count - 1, min(count, most))]


def mosaic(image: Array, crop: int, across: int) -> Array:
    """Up to `across` x `across` crops from all over an image, side by side."""
    spans = [
        np.add.outer(spread_evenly(size - crop + 1, 2 * across + 1)[1::2], np.arange(crop)).ravel()
        if size > across * (crop + 2)
        else np.arange(size)
        for size in image.shape[:2]
    ]
    return image.take(spans[0], axis=0).take(spans[1], axis=1)
