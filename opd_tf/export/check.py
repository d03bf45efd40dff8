"""Compares an export with Python, and says what was found."""

import math
import timeit
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from opd_tf.arrays import Array
from opd_tf.errors import InputError
from opd_tf.metrics import rmse

Run = Callable[[Array], Array]

TIMED_SIDES = (64, 128, 256)
SLOW = 0.25


@dataclass(frozen=True)
class Difference:
    """How far an export is from Python.

    Attributes:
        worst: the largest difference at any pixel, as a share of the input's range.
        typical: the RMS difference, as a share of the RMS of what Python removes.
    """

    worst: float = math.inf
    typical: float = math.inf


EXACT = Difference(worst=1e-4)
CLOSE = Difference(typical=0.35)


@dataclass(frozen=True)
class Report:
    """An export that has been run and written.

    Attributes:
        size: in bytes.
        side, seconds: the runtime's time for one RGB image of `side` x `side` pixels.
        differences: by signature.
    """

    path: Path
    runtime: str
    size: int
    side: int
    seconds: float
    differences: dict[str, Difference]

    def lines(self) -> list[str]:
        """The report in words."""
        return [
            f"Wrote {self.path} ({self.size / 1e6:.2f} MB).",
            f"{self.runtime} takes {1e3 * self.seconds:.0f} ms for {self.side}x{self.side} RGB.",
            *(
                f"{signature} differs from Python by at most {found.worst:.1e} of the range "
                f"(RMS: {found.typical:.2%} of the noise removed)."
                for signature, found in self.differences.items()
            ),
        ]


def compare(
    label: str,
    inputs: Sequence[Array],
    expected: Sequence[Array],
    results: Sequence[Array],
    limit: Difference,
) -> Difference:
    """Measure an export's results against Python's, and refuse them beyond the limit."""
    if [np.shape(x) for x in results] != [np.shape(x) for x in expected]:
        raise InputError(f"{label} cannot hold this model: it returns the wrong shape.")
    shown, wanted, got = (
        np.concatenate([np.ravel(x) for x in arrays], dtype=np.float64)
        for arrays in (inputs, expected, results)
    )
    if not np.isfinite(wanted).all():
        raise InputError("The model returns values that are not finite. Nothing was written.")
    span = float(np.ptp(shown))
    found = Difference(
        float(np.abs(got - wanted).max()) / span,
        rmse(wanted, got) / max(rmse(wanted, shown), EXACT.worst * span),
    )
    if not (found.worst <= limit.worst and found.typical <= limit.typical):
        raise InputError(
            f"{label} cannot hold this model: it differs from Python by up to {found.worst:.1e} "
            f"of the range, and by {found.typical:.0%} of the noise removed. Nothing was written."
        )
    return found


def speed(run: Run) -> tuple[int, float]:
    """The side of a square RGB image, small for a slow model, and the better of two times."""
    for side in TIMED_SIDES:
        image = np.random.default_rng(0).random((1, side, side, 3), np.float32)
        seconds = min(timeit.repeat(partial(run, image), number=1, repeat=2))
        if seconds > SLOW:
            break
    return side, seconds


@contextmanager
def converting(label: str) -> Iterator[None]:
    """Report a converter's or a runtime's failure as the format's. They share no error type."""
    try:
        yield
    except InputError, OSError, MemoryError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{label} cannot hold this model: {cause}") from error
