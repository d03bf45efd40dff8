"""NumPy's `.npy`. Pickled arrays are never loaded."""

from pathlib import Path

import numpy as np

from opd_tf.files.lazy import DiskArray
from opd_tf.files.stack import Stack, guess_axes


def read(path: Path) -> Stack:
    """Open an array, with axes guessed from its shape."""
    mapped = np.lib.format.open_memmap(path, "r")
    order = "C" if mapped.flags.c_contiguous else "F"
    data = DiskArray(path, mapped.shape, mapped.dtype, mapped.offset, order)
    return Stack(path, data, guess_axes(mapped.shape))


def write(stack: Stack, path: Path) -> None:
    """Write the array frame by frame."""
    data = stack.data
    header = {"descr": data.dtype.str, "fortran_order": False, "shape": data.shape}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for index in np.ndindex(data.shape[: min(map(stack.axes.index, "YX"))]):
            file.write(np.ascontiguousarray(data[index]).data)
