"""PNG, JPEG and WebP. Pillow reads them, but libpng holds the pixels of 16-bit colour."""

import io
import struct
import warnings
import zlib
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from opd_tf.arrays import Array
from opd_tf.files.lazy import Pages
from opd_tf.files.stack import Metadata, Stack

INCH = 25400
PNG_HEADER_BYTES = 33
SIDEWAYS = (5, 6, 7, 8)


def _open(path: Path) -> Image.Image:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return Image.open(path, formats=("PNG", "JPEG", "WEBP"))


def _exif(image: Image.Image) -> Image.Exif:
    """The EXIF block before the pixels. `getexif` would decode a whole PNG to look further."""
    exif = Image.Exif()
    exif.load(image.info.get("exif", b""))
    return exif


def _upright(pixels: Array, orientation: int) -> Array:
    """Turn `(H, W, C)` pixels as a viewer would for an EXIF orientation."""
    pixels = pixels.swapaxes(0, 1) if orientation in SIDEWAYS else pixels
    return pixels[
        :: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1
    ]


def read(path: Path) -> Stack:
    """Open a picture, turned upright. An animation's frames are time."""
    with _open(path) as image, path.open("rb") as file:
        deep = image.format == "PNG" and file.read(25)[24] == 16
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        exif, info, (width, height) = _exif(image), image.info, image.size
        grey = image.mode in ("1", "L", "LA", "I;16")
        alpha = image.has_transparency_data
        profile = None if image.mode == "CMYK" else info.get("icc_profile")
        if deep:
            file.seek(25)
            grey = file.read(1)[0] in (0, 4)
    mode = ("L" if grey else "RGB") + "A" * alpha
    orientation = exif.pop(ExifTags.Base.Orientation, 1)
    dpi = info.get("dpi", (0, 0))
    size = (INCH / float(dpi[0]), INCH / float(dpi[1])) if all(d > 0 for d in dpi) else None
    if orientation in SIDEWAYS:
        width, height, size = height, width, size and (size[1], size[0])

    def read_page(number: int) -> Array:
        if deep and count == 1:
            return _upright(np.atleast_3d(imagecodecs.png_decode(path.read_bytes())), orientation)
        with _open(path) as image:
            image.seek(number)
            return _upright(np.atleast_3d(np.asarray(image.convert(mode))), orientation)

    if deep and count > 1:
        raise ValueError("16-bit animations are not supported; save the frames as a TIFF")
    sizes = {"T": count, "Y": height, "X": width, "S": len(mode)}
    sizes = {axis: length for axis, length in sizes.items() if length > 1 or axis in "YX"}
    dtype = np.dtype(np.uint16 if deep else np.uint8)
    data = Pages(path, tuple(sizes.values()), dtype, int(count > 1), read_page)
    native = {"exif": exif, "gamma": info.get("gamma")}
    metadata = Metadata(pixel_size=size, alpha=alpha, icc_profile=profile, native=native)
    return Stack(path, data, "".join(sizes), metadata)


def _png(pixels: Array, metadata: Metadata, exif: Image.Exif) -> bytes:
    chunks = io.BytesIO()
    if metadata.icc_profile:
        PngImagePlugin.putchunk(chunks, b"iCCP", b"ICC\0\0" + zlib.compress(metadata.icc_profile))
    if gamma := metadata.native.get("gamma"):
        PngImagePlugin.putchunk(chunks, b"gAMA", struct.pack(">I", round(gamma * 1e5)))
    if metadata.pixel_size:
        per_metre = (min(round(1e6 / size), 2**31 - 1) for size in metadata.pixel_size)
        PngImagePlugin.putchunk(chunks, b"pHYs", struct.pack(">IIB", *per_metre, 1))
    if exif:
        PngImagePlugin.putchunk(chunks, b"eXIf", exif.tobytes().removeprefix(b"Exif\0\0"))
    encoded = bytes(imagecodecs.png_encode(pixels, level=2))
    return encoded[:PNG_HEADER_BYTES] + chunks.getvalue() + encoded[PNG_HEADER_BYTES:]


def write(stack: Stack, path: Path) -> None:
    """Write one frame. WebP is lossless, and JPEG is at quality 98 with full-size colour."""
    metadata, suffix = stack.metadata, path.suffix.lower()
    pixels = np.ascontiguousarray(stack.frame(next(stack.places())))
    pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
    exif = metadata.native.get("exif", Image.Exif())
    if metadata.orientation != 1:
        exif[ExifTags.Base.Orientation] = metadata.orientation
    if suffix == ".png":
        path.write_bytes(_png(pixels, metadata, exif))
        return
    options: dict[str, Any] = {"icc_profile": metadata.icc_profile, "exif": exif}
    if suffix == ".webp":
        options.update(lossless=True, exact=True)
    else:
        options.update(quality=98, subsampling=0)
        if metadata.pixel_size and INCH / min(metadata.pixel_size) < 2**16:
            options["dpi"] = tuple(INCH / size for size in metadata.pixel_size)
    Image.fromarray(pixels).save(path, **options)
