"""Holds a model's weights, and runs them in LiteRT for as long as they are the stored ones."""

from __future__ import annotations  # signatures stay readable without importing Keras

import tempfile
import threading
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from opd_tf.arrays import Array
from opd_tf.quiet import quiet, quiet_tensorflow
from opd_tf.zoo.card import TFLITE, Card

if TYPE_CHECKING:
    from opd_tf.inference.matching import BurstMatcher
    from opd_tf.networks import Network, PatternNet


class Engine:
    """Runs a stored model without TensorFlow, and a new or retrained one through Keras.

    A folder is read whole at the start, so the engine and its pickles outlive it.
    """

    def __init__(self, card: Card, source: Path | Network) -> None:
        self.card, self._lock = card, threading.RLock()
        self._files = card.read_files(source) if isinstance(source, Path) else {}
        self._network: Network | None = None if isinstance(source, Path) else source
        self._stored_weights: list[Array] = []

    def __getstate__(self) -> tuple[Card, dict[str, bytes], list[Array]]:
        """The folder's files while they hold the present weights, and otherwise the weights."""
        with self._lock:
            if self._is_stored():
                return self.card, self._files, []
            return self.card, {}, self.network.get_weights()

    def __setstate__(self, state: tuple[Card, dict[str, bytes], list[Array]]) -> None:
        self.card, self._files, weights = state
        self._lock, self._network, self._stored_weights = threading.RLock(), None, []
        if not self._files:
            from opd_tf.networks import build_network

            self._network = build_network(**self.card.architecture)
            self._network.set_weights(weights)

    @property
    def network(self) -> Network:
        """The Keras network, rebuilt on first use."""
        with self._lock:
            if self._network is None:
                from opd_tf.zoo import store

                with tempfile.TemporaryDirectory() as folder:
                    self.write(Path(folder))
                    self._network = store.read(self.card, Path(folder))
                self._stored_weights = self._network.get_weights()
            return self._network

    def _is_stored(self) -> bool:
        """Whether the weights still are the folder's. Users may train `network` in place."""
        if not self._files or self._network is None:
            return bool(self._files)
        return all(
            map(np.array_equal, self._network.get_weights(), self._stored_weights, strict=True)
        )

    @cached_property
    def _lite(self) -> Any:
        with quiet():
            threads = cv2.getNumberOfCPUs()
            interpreter = Interpreter(model_content=self._files[TFLITE], num_threads=threads)
            runner = interpreter.get_signature_runner()
            runner(image=np.zeros((1, 8, 8, 1), np.float32))
        return runner

    @cached_property
    def _keras(self) -> Any:
        from opd_tf.zoo import store

        return store.serving_function(self.network, self.card.colour)

    @cached_property
    def burst_matcher(self) -> BurstMatcher:
        """Matching across frames, which needs TensorFlow and a patterns network."""
        with quiet_tensorflow():
            from opd_tf.inference.matching import BurstMatcher

            return BurstMatcher(cast("PatternNet", self.network))

    def __call__(self, image: Array) -> Array:
        """Denoise one finite float32 `(H, W, C)` image whole."""
        with self._lock:
            run = self._lite if self._is_stored() else self._keras
            return np.asarray(run(image=np.ascontiguousarray(image[None]))["denoised"])[0]

    def write(self, folder: Path) -> None:
        """Make a new model folder with the present weights."""
        if self._is_stored():
            for name, content in self._files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
            self.card.write(folder)
            return
        from opd_tf.zoo import store

        with quiet():
            store.write(self.network, replace(self.card, scores={}), folder)
