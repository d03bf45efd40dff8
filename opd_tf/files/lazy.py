"""Arrays that stay on disk until a part of them is indexed."""

import math
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from opd_tf.arrays import Array
from opd_tf.errors import InputError

Index = tuple[int | slice, ...]


class Indexable(Protocol):
    """What a stack needs of its pixels. A NumPy array qualifies."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, index: Index, /) -> Array: ...


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises on a damaged file into an error that names it."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise InputError(f"Cannot read {path}: {error or type(error).__name__}") from error


@dataclass
class DiskArray:
    """Raw values in a file. It is mapped afresh at each access, so no page stays resident."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int = 0
    order: Any = "C"

    def __post_init__(self) -> None:
        needed = self.offset + math.prod(self.shape) * self.dtype.itemsize
        if (size := self.path.stat().st_size) < needed:
            raise InputError(f"{self.path} is cut short: {size:,} of {needed:,} bytes.")

    @classmethod
    def scratch(cls, shape: tuple[int, ...]) -> DiskArray:
        """A float32 array of zeros in the temporary folder, deleted with this object."""
        handle, name = tempfile.mkstemp(prefix="opd-tf-")
        try:
            # Real zeros: a sparse file would crash the process when the disk fills.
            with os.fdopen(handle, "wb") as file:
                for left in range(4 * math.prod(shape), 0, -(2**22)):
                    file.write(bytes(min(left, 2**22)))
        except BaseException:
            Path(name).unlink()
            raise
        array = cls(Path(name), shape, np.dtype(np.float32))
        weakref.finalize(array, os.unlink, name)
        return array

    def _map(self, mode: Any) -> Array:
        return np.memmap(self.path, self.dtype, mode, self.offset, self.shape, self.order)

    def __getitem__(self, index: Index) -> Array:
        return np.array(self._map("r")[index], self.dtype.newbyteorder("="))

    def __setitem__(self, index: Index, values: Array) -> None:
        self._map("r+")[index] = values


@dataclass
class Pages:
    """An array whose first `lead` axes count pages, each decoded when it is asked for."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    lead: int
    read_page: Callable[[int], Array]

    def __getitem__(self, index: Index) -> Array:
        outer, inner = self.shape[: self.lead], self.shape[self.lead :]
        numbers = np.arange(math.prod(outer)).reshape(outer)[index[: self.lead]]
        with reading(self.path):
            pages = [
                self.read_page(int(number)).reshape(inner)[index[self.lead :]]
                for number in np.ravel(numbers)
            ]
        whole = pages[0] if len(pages) == 1 else np.stack(pages)
        return whole.reshape(np.shape(numbers) + pages[0].shape).astype(self.dtype, copy=False)
