"""Writes a float32 result in the type and format that the user gets."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from opd_tf.arrays import Array
from opd_tf.errors import InputError
from opd_tf.files.formats import require_format
from opd_tf.files.lazy import Index, Indexable
from opd_tf.files.stack import Stack

log = logging.getLogger(__name__)

ROWS = 256


@dataclass(frozen=True)
class _Converted:
    """Values rounded to a type as they are read. They stop at its limits, and never wrap."""

    source: Indexable
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    def __getitem__(self, index: Index) -> Array:
        values = self.source[index]
        if self.dtype.kind == "f":
            return values.astype(self.dtype, copy=False)
        limits = np.iinfo(self.dtype)
        # The largest 32-bit and 64-bit integers round up in float32, and would wrap.
        top = np.float32(limits.max)
        top = top if int(top) <= limits.max else np.nextafter(top, np.float32(0))
        rounded = np.empty(values.shape, self.dtype)
        for start in range(0, len(values), ROWS):
            rows = values[start : start + ROWS]
            if np.isnan(rows).any():
                raise InputError(f"{self.dtype.name} cannot hold NaN pixels. Use --dtype float32.")
            rounded[start : start + ROWS] = np.rint(rows).clip(limits.min, top)
        return rounded


def write_stack(stack: Stack, path: Path, dtype: np.dtype[Any]) -> None:
    """Write a stack to `path`, in the format that its ending names."""
    target = require_format(path, writing=True)
    target.check_type(dtype)
    if stack.metadata.pixel_size and not target.calibrated and "exif" not in stack.metadata.native:
        log.warning("%s has no place for the pixel size. A .tif file keeps it.", target.name)
    if "fits" in stack.metadata.native and target.module != "fits":
        log.warning("%s has no place for the FITS header. A .fits file keeps it.", target.name)
    target.load().write(replace(stack, data=_Converted(stack.data, dtype)), path)
