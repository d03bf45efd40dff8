"""An opened image file: pixels, what each axis means, and what must survive into the output."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from opd_tf.arrays import Array, LazyFrames
from opd_tf.errors import InputError
from opd_tf.files.lazy import DiskArray, Index, Indexable
from opd_tf.limits import check_size

AXES = "T time, Z depth, Q unlabelled frames, P position, C stains, S colour, Y rows, X columns"

Place = dict[str, int]


@dataclass(frozen=True)
class Metadata:
    """Calibration in a form that every format understands, and each format's own records.

    Attributes:
        pixel_size: width and height of a pixel, in micrometres.
        depth_step: distance between slices, in micrometres where the file names a unit.
        position: where a single slice lies in space, in micrometres.
        interval: seconds between frames.
        alpha: whether the last sample of `S` is opacity.
        native: by format name, what only that format's writer can put back.
    """

    pixel_size: tuple[float, float] | None = None
    depth_step: float | None = None
    position: tuple[float, ...] | None = None
    interval: float | None = None
    alpha: bool = False
    icc_profile: bytes | None = None
    orientation: int = 1
    native: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Stack:
    """Pixels with a letter for each axis. `?` marks an axis that the file leaves ambiguous."""

    path: Path
    data: Indexable
    axes: str
    metadata: Metadata = field(default_factory=Metadata)

    def __post_init__(self) -> None:
        if self.data.dtype.kind not in "buif":
            raise InputError(f"{self.path} holds {self.data.dtype} values, not real numbers.")
        if len(self.axes) < 2:
            raise InputError(f"{self.path} is not an image: its shape is {self.data.shape}.")
        if "?" not in self.axes:
            check_size(str(self.path), self.frame_shape, math.prod(self.outer.values()))

    @property
    def sizes(self) -> dict[str, int]:
        """The length of each axis."""
        return dict(zip(self.axes, self.data.shape, strict=True))

    @property
    def channel_axis(self) -> str:
        """The axis that a frame's channels lie along, or an empty string."""
        return next((axis for axis in "SC" if axis in self.axes), "")

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        """`(H, W, C)`, alpha included."""
        return self.sizes["Y"], self.sizes["X"], self.sizes.get(self.channel_axis, 1)

    @property
    def colours(self) -> int:
        """The number of channels that are not alpha."""
        return self.frame_shape[2] - self.metadata.alpha

    @property
    def rgb(self) -> bool:
        """Whether the channels are red, green and blue rather than stains."""
        return self.channel_axis == "S" and self.colours == 3

    @property
    def outer(self) -> dict[str, int]:
        """The axes that count frames, and their lengths."""
        return {a: n for a, n in self.sizes.items() if a not in "YX" + self.channel_axis}

    @property
    def repeat_axis(self) -> str:
        """The axis along which frames may be repeats, or an empty string."""
        return next((axis for axis in "TQZ" if self.outer.get(axis, 1) > 1), "")

    def places(self, without: str = "") -> Iterator[Place]:
        """Every position along the outer axes, the given one left out."""
        sizes = {axis: size for axis, size in self.outer.items() if axis != without}
        return (dict(zip(sizes, index, strict=True)) for index in np.ndindex(*sizes.values()))

    def _locate(self, place: Place) -> tuple[Index, list[int]]:
        left = [axis for axis in self.axes if axis not in place]
        order = [left.index(axis) for axis in "YX" + self.channel_axis]
        return tuple(place.get(axis, slice(None)) for axis in self.axes), order

    def frame(self, place: Place) -> Array:
        """One `(H, W, C)` frame, alpha included."""
        index, order = self._locate(place)
        return self.data[index].transpose(order).reshape(self.frame_shape)

    def with_frames(self, frames: Iterable[tuple[Place, Array]], without: str = "") -> Stack:
        """A float32 stack like this one, less an axis, from a frame for each of its places.

        One frame stays in memory. More are kept in a temporary file.
        """
        sizes = {axis: size for axis, size in self.sizes.items() if axis != without}
        shape = tuple(sizes.values())
        result = replace(self, data=np.broadcast_to(np.float32(0), shape), axes="".join(sizes))
        disk = DiskArray.scratch(shape) if math.prod(result.outer.values()) > 1 else None
        for place, frame in frames:
            index, order = result._locate(place)
            stored = (frame if self.channel_axis else frame[..., 0]).transpose(*np.argsort(order))
            if disk is not None:
                disk[index] = stored
        return replace(result, data=stored.reshape(shape) if disk is None else disk)

    def repeats(self, place: Place) -> Sequence[Array]:
        """The frames along the repeat axis, without alpha, read when they are used."""
        axis = self.repeat_axis

        def read(index: int) -> Array:
            return self.frame({**place, axis: index} if axis else place)[..., : self.colours]

        return LazyFrames(self.outer.get(axis, 1), read)

    def relabel(self, axes: str) -> Stack:
        """The same pixels under the user's axes."""
        axes, shape = axes.upper(), self.data.shape
        letters = set(axes)
        if len(axes) != len(shape) or len(letters) < len(axes) or not _valid(letters):
            raise InputError(
                f"{self.path} has the shape {shape}, so --axes needs {len(shape)} different "
                f"letters with Y and X among them ({AXES}). Received: {axes}"
            )
        alpha = self.metadata.alpha and axes.find("S") == self.axes.find("S")
        step = self.metadata.depth_step if "Z" in axes else None
        metadata = replace(self.metadata, alpha=alpha, depth_step=step)
        return replace(self, axes=axes, metadata=metadata)


def _valid(letters: set[str]) -> bool:
    return set("YX") <= letters <= set("TZQPCSYX")


def guess_axes(shape: tuple[int, ...]) -> str:
    """Axes for a bare array. Up to four values along the last axis are channels."""
    channels = "S" if shape[-1:] == (3,) else "C"
    if len(shape) == 2:
        return "YX"
    if len(shape) == 3 and max(shape[0], shape[2]) > 4:
        return "QYX" if shape[2] > 4 else "YX" + channels
    if len(shape) == 4 and shape[3] <= 4:
        return "QYX" + channels
    return "?" * len(shape)
