"""Keeps native libraries' start-up chatter off the user's terminal."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

_LOCK = threading.RLock()


@contextmanager
def quiet() -> Iterator[None]:
    """Discard what is written to standard error. LiteRT and TensorFlow have no switch for it."""
    with _LOCK, Path(os.devnull).open("wb") as sink:
        sys.stderr.flush()
        saved = os.dup(2)
        try:
            os.dup2(sink.fileno(), 2)
            yield
        finally:
            sys.stderr.flush()
            os.dup2(saved, 2)
            os.close(saved)


def quiet_tensorflow() -> AbstractContextManager[None]:
    """`quiet`, for a first import of TensorFlow: its later native chatter is turned off too."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    return quiet()
