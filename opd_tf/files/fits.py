"""FITS, through astropy. The first image is denoised; the header and other units are kept."""

import logging
import warnings
from pathlib import Path

import numpy as np
from astropy.io import fits

from opd_tf.arrays import Array
from opd_tf.files.lazy import Pages
from opd_tf.files.stack import Metadata, Stack
from opd_tf.limits import check_size

log = logging.getLogger(__name__)

STORAGE_KEYS = ("BSCALE", "BZERO", "BLANK", "CHECKSUM", "DATASUM", "DATAMIN", "DATAMAX")
TIME_SCALES = ("TIME", "UTC", "TAI", "TT", "MJD")


def _open(path: Path) -> fits.HDUList:
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "File may have been truncated")
        return fits.open(path, memmap=False, lazy_load_hdus=False)


def _axes(header: fits.Header, rank: int) -> str:
    """An unnamed third axis counts frames. A spectral or other named axis is never fused."""
    kinds = [str(header.get(f"CTYPE{n}", "")).strip().upper() for n in range(rank, 2, -1)]
    spare = iter("PRMEH")
    axes = "".join(
        "T" if kind in TIME_SCALES else "S" if kind == "RGB" else next(spare) if kind else "Q"
        for kind in kinds
    )
    return axes + "YX" if len(set(axes)) == len(axes) else "?" * rank


def read(path: Path) -> Stack:
    """Open the first image unit, scaled to physical values."""
    with _open(path) as units:
        images = [n for n, unit in enumerate(units) if unit.is_image and len(unit.shape) >= 2]
        if not images:
            raise ValueError("it holds no image")
        number, unit = images[0], units[images[0]]
        header, shape = unit.header.copy(), unit.shape
        check_size(str(path), (*shape[-2:], 1))
        corner = unit.section[(slice(0, 1),) * len(shape)]

    def read_page(page: int) -> Array:
        index = (*map(int, np.unravel_index(page, shape[:-2])), slice(None), slice(None))
        with _open(path) as units:
            return np.asarray(units[number].section[index])

    data = Pages(path, shape, corner.dtype.newbyteorder("="), len(shape) - 2, read_page)
    native = {"fits": {"header": header, "path": path, "number": number}}
    return Stack(path, data, _axes(header, len(shape)), Metadata(native=native))


def _header(stack: Stack, shape: tuple[int, ...]) -> fits.Header:
    """The input's header, with the keys that describe storage made anew."""
    source = stack.metadata.native.get("fits", {})
    header = source.get("header", fits.Header()).copy()
    for key in STORAGE_KEYS:
        header.remove(key, ignore_missing=True, remove_all=True)
    header.add_history("Denoised by opd_tf")
    if stack.rgb and not source:
        header["CTYPE3"] = "RGB"
    kind = fits.ImageHDU if source.get("number") else fits.PrimaryHDU
    unit = kind(np.broadcast_to(np.zeros((), stack.data.dtype), shape), header)
    unit.verify("silentfix+ignore")
    return unit.header


def _stored(plane: Array) -> Array:
    """FITS has unsigned bytes and signed wider integers. The rest are stored shifted by BZERO."""
    size, kind = plane.dtype.itemsize, plane.dtype.kind
    if kind == "f" or (kind == "u") == (size == 1):
        return plane
    flipped = plane.view(f"u{size}") ^ np.array(1 << (8 * size - 1), f"u{size}")
    return flipped.view("u1" if size == 1 else f"i{size}")


def write(stack: Stack, path: Path) -> None:
    """Write plane by plane in place of the input's image, with channels before rows."""
    source = stack.metadata.native.get("fits")
    lead = {axis: size for axis, size in stack.sizes.items() if axis not in "YX"}
    header = _header(stack, (*lead.values(), *(n for a, n in stack.sizes.items() if a in "YX")))
    with _open(source["path"]) if source else fits.HDUList([fits.PrimaryHDU()]) as units:
        number = source["number"] if source else 0
        if number:
            units[:number].writeto(path, output_verify="silentfix+ignore")
        elif len(units) > 1:
            header.set("EXTEND", True, after=f"NAXIS{header['NAXIS']}")
        with fits.StreamingHDU(str(path), header) as stream:
            for index in np.ndindex(*lead.values()):
                place = dict(zip(lead, index, strict=True))
                stream.write(
                    _stored(stack.data[tuple(place.get(a, slice(None)) for a in stack.axes)])
                )
        if later := list(units)[number + 1 :]:
            log.info("Copied the %d other FITS units unchanged.", len(later))
            with fits.open(path, mode="append") as written:
                for unit in later:
                    written.append(unit.copy())
