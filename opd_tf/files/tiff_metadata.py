"""Calibration in TIFF tags, ImageJ descriptions and OME-XML."""

from typing import Any
from xml.etree import ElementTree

import tifffile

from opd_tf.files.stack import Metadata, Stack

MICROMETRES = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "microns"), 1.0),
    **{"nm": 1e-3, "mm": 1e3, "cm": 1e4, "centimeter": 1e4, "m": 1e6, "inch": 25400.0},
}
SECONDS = {"ms": 1e-3, "msec": 1e-3, "min": 60.0, "h": 3600.0}
IMAGEJ_LAYOUT = {"ImageJ", "images", "channels", "slices", "frames", "hyperstack", "Labels"}
OME_CALIBRATION = ("PhysicalSize", "TimeIncrement")
OME_CHANNEL = ("Name", "Color", "Fluor", "EmissionWavelength", "ExcitationWavelength")
ORIENTATION = 274


def _ome(xml: str) -> dict[str, Any]:
    """The first image's calibration and channels, as tifffile takes them back."""
    pixels = ElementTree.fromstring(xml).findall(".//{*}Pixels")[0]
    fields: dict[str, Any] = {k: v for k, v in pixels.items() if k.startswith(OME_CALIBRATION)}
    channels = pixels.findall("{*}Channel")
    columns = {key: [channel.get(key) for channel in channels] for key in OME_CHANNEL}
    fields["Channel"] = {key: values for key, values in columns.items() if values and all(values)}
    return fields


def read(file: tifffile.TiffFile, series: Any) -> Metadata:
    """Collect what the file states. OME wins over ImageJ, and ImageJ over plain tags."""
    page = series.keyframe
    stated = file.imagej_metadata or (file.shaped_metadata or [{}])[0]
    unit_name = tifffile.RESUNIT(page.resolutionunit).name.lower()
    unit = MICROMETRES.get(str(stated.get("unit", unit_name)).lower())
    resolution = page.resolution if "XResolution" in page.tags and all(page.resolution) else None
    size = (unit / resolution[0], unit / resolution[1]) if unit and resolution else None
    step = abs(float(stated.get("spacing", 0))) * (unit or 1)
    interval = float(stated.get("finterval", 0)) * SECONDS.get(stated.get("tunit", ""), 1)
    native: dict[str, Any] = {
        "tiff": {
            "resolution": resolution,
            "resolutionunit": page.resolutionunit if resolution else None,
            "colormap": page.colormap,
            "cmyk": page.photometric == tifffile.PHOTOMETRIC.SEPARATED,
            "inverted": page.photometric == tifffile.PHOTOMETRIC.MINISWHITE,
        },
        "imagej" if file.is_imagej else "shaped": {
            key: value for key, value in stated.items() if key not in {*IMAGEJ_LAYOUT, "shape"}
        },
    }
    if file.is_ome and file.ome_metadata:
        ome = native["ome"] = _ome(file.ome_metadata)
        x, y, step = (
            float(ome.get(key, 0)) * MICROMETRES.get(ome.get(key + "Unit", "um"), 1)
            for key in ("PhysicalSizeX", "PhysicalSizeY", "PhysicalSizeZ")
        )
        size = (x, y) if x and y else size
        interval = float(ome.get("TimeIncrement", 0)) * SECONDS.get(
            ome.get("TimeIncrementUnit", ""), 1
        )
    return Metadata(
        pixel_size=size,
        depth_step=step or None,
        interval=interval or None,
        alpha="S" in series.axes and _has_alpha(file, page, series),
        icc_profile=page.iccprofile,
        orientation=int(page.tags.valueof(ORIENTATION, 1)),
        native=native,
    )


def _has_alpha(file: tifffile.TiffFile, page: Any, series: Any) -> bool:
    frames = series.axes == "SYX" and "axes" not in (file.shaped_metadata or [{"axes": ""}])[0]
    return not frames and bool(page.extrasamples) and page.extrasamples[-1] > 0


def write_options(stack: Stack, dialect: str) -> dict[str, Any]:
    """Arguments for `TiffWriter.write` that restate the stack's metadata in a dialect."""
    meta, size = stack.metadata, stack.metadata.pixel_size
    tags = meta.native.get("tiff", {})
    options: dict[str, Any] = {
        "photometric": "miniswhite" if tags.get("inverted") else "minisblack",
        "iccprofile": meta.icc_profile,
        "extratags": [(ORIENTATION, "H", 1, meta.orientation, False)] * (meta.orientation != 1),
        "resolution": tags.get("resolution"),
        "resolutionunit": tags.get("resolutionunit"),
    }
    if tags.get("colormap") is not None and stack.data.dtype == "uint8" and dialect != "ome":
        options.update(photometric="palette", colormap=tags["colormap"])
    fields = dict(meta.native.get(dialect, {}))
    if dialect == "ome":
        x, y = size or (None, None)
        known = {"PhysicalSizeX": x, "PhysicalSizeY": y, "PhysicalSizeZ": meta.depth_step}
        fields = {**known, "TimeIncrement": meta.interval, **fields}
    elif dialect not in meta.native:
        fields = {"spacing": meta.depth_step, "finterval": meta.interval}
        if size and (dialect == "imagej" or meta.depth_step):
            fields["unit"] = "um"
            options.update(resolution=(1 / size[0], 1 / size[1]), resolutionunit="none")
    if size and "unit" not in fields and options["resolutionunit"] in (None, 1):
        options.update(resolution=(1e4 / size[0], 1e4 / size[1]), resolutionunit="centimeter")
    options["metadata"] = {key: value for key, value in fields.items() if value is not None}
    return options
