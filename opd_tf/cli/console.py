"""Messages, progress bars and tables."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger("opd_tf")


def printable(text: str) -> str:
    """One line, in which a file's name cannot act on the terminal."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.replace("\n", " "))
    encoding = sys.stdout.encoding or "utf-8"
    return line.encode(encoding, "backslashreplace").decode(encoding)


class _AboveBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        text = "Warning: " * warning + printable(record.getMessage())
        tqdm.write(text, sys.stderr if warning else sys.stdout)
        sys.stdout.flush()


@contextmanager
def show_messages(level: int) -> Iterator[None]:
    """Print the package's log: news on standard output, warnings on standard error."""
    handler, usual = _AboveBars(), (log.level, log.propagate)
    log.addHandler(handler)
    log.setLevel(level)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(usual[0])
        log.propagate = usual[1]


def progress(steps: range, label: str) -> Iterable[int]:
    """A bar on a terminal, for work that takes more than a moment."""
    hidden = None if log.isEnabledFor(logging.INFO) else True
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    return tqdm(steps, label, leave=False, delay=0.3, disable=hidden, bar_format=layout)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(printable(c).ljust(w) for c, w in zip(row, widths, strict=True)).rstrip())
