"""Keeps a GPU fed: processes draw batches into a pool on the device, and steps sample from it.

A GPU trains faster than the CPUs can simulate, so a burst serves a few steps before it is
replaced, each time under another coupling of its frames.
"""

import itertools
import multiprocessing
import threading
from collections import deque
from functools import partial
from typing import Any

import cv2
import jax
import jax.numpy as jnp

from opd_tf.arrays import Array
from opd_tf.training.bursts import Source
from opd_tf.training.pipeline import draw_batch
from opd_tf.training.recipe import Recipe

_SOURCES: list[tuple[Source, Recipe]] = []


def _draw(stage: int, step: int) -> tuple[Array, Array]:
    return draw_batch(*_SOURCES[stage], step)


def start_workers(stages: list[tuple[Source, Recipe]], count: int) -> Any:
    """Fork the processes that draw batches. This must happen before JAX starts its threads."""
    _SOURCES[:] = stages
    cv2.setNumThreads(0)
    return multiprocessing.get_context("fork").Pool(count)


@partial(jax.jit, donate_argnums=0)
def _put(arrays: Any, batch: Any, row: int) -> Any:
    return jax.tree.map(
        lambda whole, part: jax.lax.dynamic_update_slice_in_dim(whole, part, row, 0), arrays, batch
    )


class Pool:
    """`(frames, targets)` on the device, of which a thread keeps replacing the oldest.

    Hold `lock` while passing `arrays` to a computation. Their first `filled` rows are valid.
    """

    def __init__(self, workers: Any, count: int, stage: int, gigabytes: float) -> None:
        first = _draw(stage, 0)
        self._batch = len(first[0])
        self._slots = max(1, int(gigabytes * 1e9 / sum(part.nbytes for part in first)))
        empty = tuple(jnp.zeros((self._slots * self._batch, *part.shape[1:])) for part in first)
        self.arrays, self.drawn = _put(empty, first, 0), 1
        self.lock, self._closed = threading.Lock(), False
        self._thread = threading.Thread(target=self._fill, args=(workers, count, stage))
        self._thread.start()

    @property
    def filled(self) -> int:
        """The number of bursts in the pool."""
        return min(self.drawn, self._slots) * self._batch

    def _fill(self, workers: Any, count: int, stage: int) -> None:
        orders = (workers.apply_async(_draw, (stage, step)) for step in itertools.count(1))
        waiting = deque(itertools.islice(orders, count + 1))
        while not self._closed:
            batch = jax.block_until_ready(jax.device_put(waiting.popleft().get()))
            waiting.append(next(orders))
            with self.lock:
                self.arrays = _put(self.arrays, batch, self.drawn % self._slots * self._batch)
                self.drawn += 1

    def close(self) -> None:
        """Stop filling, and free the device's memory."""
        self._closed = True
        self._thread.join()
        del self.arrays
