"""Checks the arrays that users pass, and gives them the `(H, W, C)` shape used inside."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opd_tf.arrays import Array, LazyFrames
from opd_tf.errors import InputError
from opd_tf.limits import check_size


def as_image(image: Any, name: str = "The image") -> Array:
    """Real numbers of shape `(H, W)` or `(H, W, C)`, as `(H, W, C)`. Masked pixels become NaN."""
    if np.ma.is_masked(image):
        image = image.astype(np.float32).filled(np.nan)
    array = np.asarray(image)
    if array.dtype.kind not in "buif":
        raise InputError(f"{name} must hold real numbers. Received: {array.dtype}")
    if array.ndim not in (2, 3):
        raise InputError(f"{name} must be (H, W) or (H, W, C). Received: {array.shape}")
    array = np.atleast_3d(array)
    check_size(name, array.shape)
    return array


def check_channels_last(shape: tuple[int, ...]) -> None:
    """Refuse an `(m, H, W)` stack that would pass for an image with a great many channels."""
    if shape[2] > 4 and shape[0] < min(shape[1:]) and 2 * shape[2] >= shape[1]:
        raise InputError(
            f"The image must be (H, W) or (H, W, C). Received: {shape}, which looks like several "
            "frames. Use fuse for repeats, or pass rgb=False if the last axis is channels."
        )


def as_frames(frames: Any) -> Sequence[Array]:
    """Anything with a length and `(H, W[, C])` items of one shape. Items are read when used."""
    if not hasattr(frames, "__len__") or isinstance(frames, str) or not len(frames):
        raise InputError("Frames must be an (m, H, W[, C]) array or a list of m >= 1 images.")
    if np.ndim(frames[0]) not in (2, 3):
        shape = (len(frames), *np.shape(frames[0]))
        raise InputError(f"Frames must be (m, H, W) or (m, H, W, C). Received: {shape}")
    first = as_image(frames[0], "A frame").shape
    if np.ndim(frames[0]) == 2 and first[1] in (3, 4) and min(len(frames), first[0]) > 16:
        raise InputError(
            f"Frames must be (m, H, W[, C]). Received: {(len(frames), *first[:2])}, which looks "
            "like one colour image. Use denoise for that."
        )
    check_size("The stack", first, len(frames))

    def read(index: int) -> Array:
        frame = as_image(frames[index], "A frame")
        if frame.shape != first:
            raise InputError(f"Frame {index} is {frame.shape}, but frame 0 is {first}.")
        return frame

    return LazyFrames(len(frames), read)


def channel_groups(channels: int, rgb: bool | None) -> list[slice]:
    """The channels that are treated together: all three of RGB, and otherwise one at a time."""
    if rgb and channels != 3:
        raise InputError(f"rgb=True needs three channels. Received: {channels}")
    if channels == 3 and rgb is not False:
        return [slice(0, 3)]
    return [slice(channel, channel + 1) for channel in range(channels)]


def channels_of(frames: Sequence[Array], group: slice) -> Sequence[Array]:
    """Some channels of every frame, without reading any."""
    return LazyFrames(len(frames), lambda index: frames[index][..., group])
