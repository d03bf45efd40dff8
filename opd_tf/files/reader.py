"""Opens a file, or several files and folders of frames, as one stack."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from natsort import natsorted, ns

from opd_tf.arrays import Array
from opd_tf.errors import InputError
from opd_tf.files.formats import find_format, require_format
from opd_tf.files.lazy import Pages, reading
from opd_tf.files.stack import AXES, Stack


def list_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's images and subfolders in natural order, without hidden or foreign files."""
    entries = natsorted(folder.iterdir(), key=lambda p: p.name, alg=ns.PATH | ns.IGNORECASE)
    entries = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
    images = [entry for entry in entries if not entry.is_dir() and find_format(entry)]
    return images, [entry for entry in entries if entry.is_dir()]


def expand(paths: Sequence[Path]) -> list[Path]:
    """The given files, with each folder replaced by its images."""
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        found = list_folder(path)[0] if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no image files.")
        files += found
    return files


def open_file(path: Path, axes: str | None = None) -> Stack:
    """Open one file without reading its pixels. `axes` overrides what the file says."""
    with reading(path):
        stack: Stack = require_format(path).load().read(path)
    if axes:
        return stack.relabel(axes)
    if "?" in stack.axes:
        raise InputError(
            f"The shape {stack.data.shape} of {path} is ambiguous. Name it with --axes ({AXES})."
        )
    return stack


def open_stack(paths: Sequence[Path], axes: str | None = None) -> Stack:
    """Open files and folders as one stack. Several files are its frames, and must match."""
    files = expand(paths)
    first = open_file(files[0], axes)
    if len(files) == 1:
        return first
    if first.repeat_axis in ("T", "Q"):
        raise InputError(
            f"{files[0]} already holds several frames. Give one such file at a time, "
            "or a folder as the output to denoise each file on its own."
        )
    positions = [first.metadata.position]
    for file in files[1:]:
        other = open_file(file, axes)
        if _kind(other) != _kind(first):
            raise InputError(
                f"{file} is {_kind(other)} but {files[0]} is {_kind(first)}, so they cannot be "
                "fused or given a --window. Use --each, with a folder as the output."
            )
        positions.append(other.metadata.position)
    axis, metadata = "T" if "Q" in first.axes else "Q", first.metadata
    if None not in positions and len(set(positions)) > 1 and "Z" not in first.axes:
        extent = np.linalg.norm(np.ptp(np.array(positions), axis=0))
        axis, metadata = "Z", replace(metadata, depth_step=float(extent) / (len(files) - 1))
    elif "Z" not in first.axes:
        metadata = replace(metadata, depth_step=None)
    lead = first.data.shape[: min(map(first.axes.index, "YX"))]

    def read_page(number: int) -> Array:
        file, page = divmod(number, math.prod(lead))
        return open_file(files[file], axes).data[tuple(map(int, np.unravel_index(page, lead)))]

    name = paths[0] if len(paths) == 1 else files[0]
    shape, dtype = (len(files), *first.data.shape), first.data.dtype
    return Stack(
        name, Pages(name, shape, dtype, 1 + len(lead), read_page), axis + first.axes, metadata
    )


def _kind(stack: Stack) -> str:
    return f"{'x'.join(map(str, stack.data.shape))} {stack.data.dtype.name} ({stack.axes})"


def read_image(path: Path) -> Array:
    """The `(H, W, C)` pixels of a file that holds one frame, without alpha."""
    stack = open_file(path)
    if (count := math.prod(stack.outer.values())) > 1:
        raise InputError(f"{path} must hold one image, but holds {count}.")
    return stack.repeats(next(stack.places()))[0]
