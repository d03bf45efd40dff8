"""The table of file formats, and what each can hold."""

import importlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from opd_tf.errors import InputError


@dataclass(frozen=True)
class Format:
    """A format. Its module has `read(path)` and `write(stack, path)`, and is imported on first use.

    Attributes:
        types: the dtypes that it can be written with. None means all.
        channels: for a format of one picture, the numbers of channels that it takes.
        calibrated: whether it stores a pixel's size.
    """

    name: str
    module: str
    suffixes: tuple[str, ...]
    types: tuple[str, ...] | None = None
    channels: tuple[int, ...] | None = None
    calibrated: bool = False
    writable: bool = True

    def load(self) -> Any:
        """Import the format's module."""
        return importlib.import_module(f"opd_tf.files.{self.module}")

    def check_type(self, dtype: np.dtype[Any], why: str = "") -> None:
        """Refuse a type that the format cannot store."""
        if self.types is not None and dtype.name not in self.types:
            raise InputError(
                f"{why}{self.name} cannot hold {dtype.name}. Write a .tif, .fits or .npy file, "
                f"or round with --dtype {self.types[-1]}."
            )

    def check_layout(self, frames: dict[str, int], channels: int, stains: bool) -> None:
        """Refuse a result that is more than the one picture that the format stores."""
        if self.channels is None:
            return
        if (count := math.prod(frames.values())) > 1:
            raise InputError(f"{self.name} cannot hold {count} frames. Write a .tif file.")
        if channels not in self.channels or (stains and channels not in (1, 3)):
            raise InputError(
                f"{self.name} cannot hold these {channels} channels. Write a .tif file."
            )


DICOM = Format("DICOM", "dicom", (".dcm", ".dicom", ".ima"), writable=False)
FORMATS = (
    Format("TIFF", "tiff", (".tif", ".tiff", ".btf", ".tf8"), calibrated=True),
    Format("PNG", "picture", (".png",), ("uint8", "uint16"), (1, 2, 3, 4), calibrated=True),
    Format("JPEG", "picture", (".jpg", ".jpeg"), ("uint8",), (1, 3), calibrated=True),
    Format("WebP", "picture", (".webp",), ("uint8",), (1, 2, 3, 4)),
    Format("FITS", "fits", (".fits", ".fit", ".fts")),
    Format("compressed FITS", "fits", (".fz", ".fits.gz"), writable=False),
    DICOM,
    Format("NPY", "npy", (".npy",)),
)


def find_format(path: Path) -> Format | None:
    """The format that a file's name stands for. Scanners name DICOM files as they please."""
    named = next((f for f in FORMATS if path.name.lower().endswith(f.suffixes)), None)
    if named or not path.is_file() or path.name == "DICOMDIR":
        return named
    with path.open("rb") as file:
        return DICOM if file.read(132)[128:] == b"DICM" else None


def require_format(path: Path, writing: bool = False) -> Format:
    """Like `find_format`, but an unknown ending is an error that lists the known ones."""
    found, able = find_format(path), [f for f in FORMATS if f.writable or not writing]
    if found is None or found not in able:
        endings = ", ".join(one.suffixes[0] for one in able)
        raise InputError(f"Cannot {'write' if writing else 'read'} {path}: use one of {endings}.")
    return found
