"""Runs a network over an image of any size in overlapping tiles, with no seams."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from opd_tf.arrays import Array
from opd_tf.frames.missing import filled, measured
from opd_tf.frames.registration import Progress, silent

TILE = 1024
MATCHING_TILE = 448


def _spans(size: int, tile: int, margin: int, multiple: int) -> Iterator[tuple[slice, slice]]:
    """Along one axis: what each tile reads, and what it contributes. Both start on the stride."""
    count = 1 if size <= tile + 2 * margin else math.ceil(size / tile)
    step = math.ceil(size / count / multiple) * multiple
    for start in range(0, size, step):
        stop = min(start + step, size)
        yield slice(max(0, start - margin), min(size, stop + margin)), slice(start, stop)


def run_tiled(
    network: Callable[[Array], Array],
    image: Array,
    out: Array,
    geometry: tuple[int, int, int],
    progress: Progress = silent,
) -> None:
    """Denoise `(H, W, C)` of any type into `out`. Pixels with no measurement keep their values.

    `geometry` is the tile's size, its margin and the network's stride.
    """
    rows, columns = (list(_spans(size, *geometry)) for size in image.shape[:2])
    for index in progress(range(len(rows) * len(columns)), "Denoising"):
        reads, writes = zip(rows[index // len(columns)], columns[index % len(columns)], strict=True)
        tile = measured(image[reads])
        whole = filled(tile)
        result = network(whole)
        if whole is not tile:
            with np.errstate(over="ignore"):
                result = np.where(np.isnan(tile), image[reads].astype(np.float32), result)
        inner = (
            slice(w.start - r.start, w.stop - r.start) for r, w in zip(reads, writes, strict=True)
        )
        out[writes] = result[tuple(inner)]
