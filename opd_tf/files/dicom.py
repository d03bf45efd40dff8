"""DICOM, read through pydicom. Only pixels and spacing are taken, so no patient data goes on."""

from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, pixel_array

from opd_tf.arrays import Array
from opd_tf.files.lazy import Pages
from opd_tf.files.stack import Metadata, Stack

CENTIMETRES = 3


def _values(dataset: pydicom.Dataset) -> dict[str, Any]:
    """The first value of each keyword at any depth: enhanced files keep theirs in sequences."""
    return {e.keyword: e.value for e in reversed(list(dataset.iterall())) if not e.is_empty}


def _metadata(tags: dict[str, Any]) -> Metadata:
    size = None
    if spacing := tags.get("PixelSpacing") or tags.get("ImagerPixelSpacing"):
        size = (1e3 * float(spacing[1]), 1e3 * float(spacing[0]))
    elif tags.get("PhysicalUnitsXDirection") == tags.get("PhysicalUnitsYDirection") == CENTIMETRES:
        size = (1e4 * abs(tags["PhysicalDeltaX"]), 1e4 * abs(tags["PhysicalDeltaY"]))
    interval = float(tags.get("FrameTime", 0)) / 1e3
    step = 1e3 * abs(float(tags.get("SpacingBetweenSlices", tags.get("SliceThickness", 0))))
    position = tuple(1e3 * float(value) for value in tags.get("ImagePositionPatient", ()))
    return Metadata(
        pixel_size=size if size and all(size) else None,
        depth_step=None if interval else step or None,
        position=position or None,
        interval=interval or None,
        native={"tiff": {"inverted": tags["PhotometricInterpretation"] == "MONOCHROME1"}},
    )


def read(path: Path) -> Stack:
    """Open a DICOM image in its modality's units, such as Hounsfield's."""
    header = pydicom.dcmread(path, stop_before_pixels=True)
    tags = _values(header)
    if "Rows" not in header:
        raise ValueError("it holds no image")
    count, metadata = int(header.get("NumberOfFrames") or 1), _metadata(tags)
    palette = header.PhotometricInterpretation == "PALETTE COLOR"
    groups = [_values(group) for group in header.get("PerFrameFunctionalGroupsSequence", ())]
    scales = [
        (float(own.get("RescaleSlope", 1)), float(own.get("RescaleIntercept", 0)))
        for own in ({**tags, **group} for group in groups or [{}])
    ]

    def read_page(number: int) -> Array:
        pixels = pixel_array(path, index=number)
        if palette:
            return apply_color_lut(pixels, header)
        slope, intercept = scales[number % len(scales)]
        return pixels if set(scales) == {(1, 0)} else np.asarray(pixels * slope + intercept, "f4")

    frames = "T" if metadata.interval else "Z" if metadata.depth_step else "Q"
    sizes = {frames: count, "Y": header.Rows, "X": header.Columns}
    sizes["S"] = 3 if palette else header.SamplesPerPixel
    sizes = {axis: length for axis, length in sizes.items() if length > 1 or axis in "YX"}
    data = Pages(path, tuple(sizes.values()), np.dtype("f4"), int(count > 1), read_page)
    stack = Stack(path, data, "".join(sizes), metadata)
    # Only now that the size has passed is a frame decoded. The last one shows a cut file too.
    data.dtype = read_page(count - 1).dtype.newbyteorder("=")
    return stack
