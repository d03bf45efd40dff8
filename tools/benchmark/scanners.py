"""The test retinas as other scanners would show them: sampled otherwise, or on a linear scale."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import opd_tf
from opd_tf.arrays import Array
from opd_tf.files.reader import expand
from opd_tf.metrics import psnr
from tools.benchmark.common import Figures, frames
from tools.benchmark.oct_scans import reference

SPAN_DB = 40


def _finer(down: float, across: float, scan: Array) -> Array:
    return cv2.resize(scan, None, fx=across, fy=down, interpolation=cv2.INTER_LANCZOS4)[..., None]


VIEWS: dict[str, Callable[[Array], Array]] = {
    "half the samples": lambda scan: scan[::2, ::2],
    "twice the A-scans": partial(_finer, 1, 2),
    "twice the depth samples": partial(_finer, 2, 1),
    "1.5 times both": partial(_finer, 1.5, 1.5),
    "linear amplitude": lambda scan: 255 * 10 ** ((scan / 255 - 1) * SPAN_DB / 20),
}


def viewed(view: str, scan: Array, average: Array, tissue: Array) -> tuple[Array, Array, Array]:
    """A scan, its reference and its tissue in one view. The reference gets the scan's mean."""
    scan, average, mask = (VIEWS[view](x.astype("f4")) for x in (scan, average, 255 * tissue))
    inside = mask > 127
    return scan, average * scan[inside].mean() / average[inside].mean(), inside


def scanners(data: Path) -> Figures:
    """Tissue PSNR from one frame."""
    retinas = [(frames(file)[0], *reference(data, file)) for file in expand([data / "oct/test"])]
    methods: dict[str, Callable[[Array], Array]] = {
        "input": lambda scan: scan,
        **{name: opd_tf.load(name).denoise for name in ("general", "oct")},
    }
    for view in VIEWS:
        cases = [viewed(view, *retina) for retina in retinas]
        for name, method in methods.items():
            values = [psnr(truth[m], method(scan)[m], 255) for scan, truth, m in cases]
            yield f"{view}, {name}, dB", float(np.mean(values)), ""
