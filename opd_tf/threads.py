"""Spreads work on frames over a few cores. NumPy and OpenCV run outside Python's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import cv2

MOST_THREADS = 4
"""Each thread holds several copies of a frame."""


def mapped[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`. The caller's thread reads the items, and stays only a few ahead."""
    threads = min(cv2.getNumberOfCPUs(), MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
