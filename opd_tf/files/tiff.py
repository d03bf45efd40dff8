"""TIFF, with its ImageJ and OME dialects, through tifffile."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from opd_tf.arrays import Array
from opd_tf.errors import InputError
from opd_tf.files import tiff_metadata
from opd_tf.files.lazy import DiskArray, Indexable, Pages
from opd_tf.files.stack import Stack, guess_axes

IMAGEJ_ORDER = "TZCYXS"

_LISTENING = threading.Lock()
"""All threads share tifffile's logger, and a fault must reach the reader that met it."""


@contextmanager
def _strict() -> Iterator[None]:
    """Raise the damage that tifffile only logs: it would drop frames, or pad them with zeros."""

    def note(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        if record.levelno >= logging.ERROR or "missing" in message:
            faults.append(message.split("> ")[-1])
        return False

    faults: list[str] = []
    logger = tifffile.logger()
    with _LISTENING:
        level = logger.level
        logger.setLevel(logging.WARNING)  # programs often silence it
        logger.addFilter(note)
        try:
            yield
        finally:
            logger.removeFilter(note)
            logger.setLevel(level)
    if faults:
        raise ValueError(f"it is damaged or cut short ({faults[0]})")


def _axes(file: tifffile.TiffFile, series: Any) -> str:
    axes = series.axes.replace("I", "Q")
    if file.is_imagej and axes == "CYXS":
        # ImageJ has no stains in colour: this is how tifffile labels a plain stack.
        return "QYXS"
    if series.kind == "shaped" and "axes" not in (file.shaped_metadata or [{}])[0]:
        # Given no axes, tifffile stores three or four frames as the planes of a colour image.
        if axes == "SYX":
            return "QYX"
        if "S" not in axes or axes.count("Q") > 1:
            lengths = zip(axes, series.shape, strict=True)
            spare = iter("PRM")
            axes = "".join(next(spare) if (a, n) == ("Q", 1) else a for a, n in lengths)
            if len(set(axes)) < len(axes) or series.shape[-1] <= 4:
                return guess_axes(series.shape)
    return axes if len(set(axes)) == len(axes) else "?" * len(axes)


def _pixels(path: Path, file: tifffile.TiffFile, series: Any) -> Indexable:
    if series.dataoffset is not None and series.parent is file and series.dtype != bool:
        dtype = np.dtype(file.byteorder + series.dtype.char)
        return DiskArray(path, series.shape, dtype, series.dataoffset)
    lead = next(n for n in range(series.ndim + 1) if math.prod(series.shape[:n]) == len(series))

    def read_page(number: int) -> Array:
        # Open only while reading, so that a folder of thousands holds no file handles.
        with _strict(), closing(file.filehandle):
            file.filehandle.open()
            return series.asarray(key=number)

    return Pages(path, series.shape, series.dtype, lead, read_page)


def read(path: Path) -> Stack:
    """Open a TIFF. Several series of one shape are positions in OME, and frames otherwise."""
    with _strict(), tifffile.TiffFile(path) as file:
        every = [one for one in file.series if not one.keyframe.is_reduced] or file.series
        if not every:
            raise ValueError("it holds no image")
        series, parts = every[0], [_pixels(path, file, one) for one in every]
        axes, page = _axes(file, series), series.keyframe
        metadata = tiff_metadata.read(file, series)
    if any((one.shape, one.dtype) != (series.shape, series.dtype) for one in every):
        shapes = ", ".join(sorted({f"{one.shape} {one.dtype}" for one in every}))
        raise InputError(f"{path} holds images of different kinds ({shapes}). Save them apart.")
    data = parts[0]
    if len(parts) > 1:
        axes = ("P" if file.is_ome or "Q" in axes else "Q") + axes
        lead = max(0, min(axes.find("Y"), axes.find("X")) - 1)
        inner = series.shape[:lead]

        def read_page(number: int) -> Array:
            part, *index = np.unravel_index(number, (len(parts), *inner))
            return parts[part][tuple(map(int, index))]

        data = Pages(path, (len(parts), *series.shape), series.dtype, lead + 1, read_page)
    if page.colormap is not None and not file.is_imagej:
        return _apply_palette(Stack(path, data, axes, metadata), page.colormap)
    return Stack(path, data, axes, metadata)


def _apply_palette(stack: Stack, colormap: Array) -> Stack:
    """Indices into a grey palette are measurements. Indices into a colour palette are not."""
    if (colormap == colormap[0]).all():
        return stack
    table, lead = (colormap.T >> 8).astype(np.uint8), stack.data.shape[:-2]

    def read_page(number: int) -> Array:
        return table[stack.data[tuple(map(int, np.unravel_index(number, lead)))]]

    data = Pages(stack.path, (*stack.data.shape, 3), table.dtype, len(lead), read_page)
    stack.metadata.native["tiff"]["colormap"] = None
    return Stack(stack.path, data, stack.axes + "S", stack.metadata)


def _dialect(stack: Stack, path: Path) -> tuple[str, str]:
    """The dialect to write, and the axes as that dialect names them."""
    meta = stack.metadata
    named = stack.axes.replace("Q", "T" if "Z" in stack.axes else "Z")
    inner = named.removeprefix("P")
    standard = len(set(inner)) == len(inner) and set(inner) <= set(IMAGEJ_ORDER)
    wants_ome = "ome" in meta.native or path.stem.lower().endswith(".ome")
    if wants_ome and standard and named.endswith(("YX", "YXS", "SYX")):
        return "ome", named
    in_order = named == "".join(axis for axis in IMAGEJ_ORDER if axis in named)
    types = "B" if "S" in named else "BHhf"
    wants_imagej = "imagej" in meta.native or meta.depth_step or meta.interval or "C" in named
    if wants_imagej and in_order and stack.data.dtype.char in types:
        return "imagej", named
    return "shaped", stack.axes


def write(stack: Stack, path: Path) -> None:
    """Write page by page, in the input's dialect where it can hold the result."""
    dialect, axes = _dialect(stack, path)
    data, options = stack.data, tiff_metadata.write_options(stack, dialect)
    series = [(n,) for n in range(data.shape[0])] if dialect == "ome" and "P" in axes else [()]
    shape, axes = data.shape[len(series[0]) :], axes[len(series[0]) :]
    options["metadata"]["axes"] = axes
    samples = axes.endswith(("YXS", "SYX"))
    if samples:
        options["planarconfig"] = "contig" if axes.endswith("S") else "separate"
        cmyk = stack.metadata.native.get("tiff", {}).get("cmyk") and stack.colours == 4
        options["photometric"] = "rgb" if stack.rgb else "separated" if cmyk else "minisblack"
        if stack.metadata.alpha:
            options["extrasamples"] = ["unassalpha"]
    big = dialect != "imagej" and math.prod(data.shape) * data.dtype.itemsize > 2**32 - 2**26
    with tifffile.TiffWriter(
        path, bigtiff=big, imagej=dialect == "imagej", ome=dialect == "ome"
    ) as file:
        for position in series:
            pages = (data[position + index] for index in np.ndindex(shape[: -2 - samples]))
            file.write(pages, shape=shape, dtype=data.dtype, **options)
