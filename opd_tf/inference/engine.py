"""Holds a model's weights, and runs them in LiteRT for as long as they are the stored ones."""

import shutil
import threading
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from opd_tf.arrays import Array
from opd_tf.quiet import quiet
from opd_tf.zoo.card import FILES, TFLITE, Card

if TYPE_CHECKING:
    from opd_tf.networks import Network


class Engine:
    """Runs a stored model without TensorFlow, and a new or retrained one through Keras."""

    def __init__(self, card: Card, source: "Path | Network") -> None:
        self.card, self._lock = card, threading.RLock()
        self._folder = source if isinstance(source, Path) else None
        self._network: Network | None = None if isinstance(source, Path) else source
        self._stored_weights: list[Array] = []
        if self._folder:
            card.verify(self._folder)
            self._tflite = (self._folder / TFLITE).read_bytes()

    @property
    def network(self) -> "Network":
        """The Keras network, rebuilt on first use."""
        with self._lock:
            if self._network is None:
                from opd_tf.zoo import store

                assert self._folder is not None
                self._network = store.read(self.card, self._folder)
                self._stored_weights = self._network.get_weights()
            return self._network

    def _is_stored(self) -> bool:
        """Whether the weights still are the folder's. Users may train `network` in place."""
        if self._folder is None or self._network is None:
            return self._folder is not None
        return all(map(np.array_equal, self._network.get_weights(), self._stored_weights))

    @cached_property
    def _lite(self) -> Any:
        with quiet():
            interpreter = Interpreter(model_content=self._tflite, num_threads=cv2.getNumberOfCPUs())
            runner = interpreter.get_signature_runner()
            runner(image=np.zeros((1, 8, 8, 1), np.float32))
        return runner

    @cached_property
    def _keras(self) -> Any:
        from opd_tf.zoo import store

        return store.serving_function(self.network, self.card.colour)

    def __call__(self, image: Array) -> Array:
        """Denoise one finite float32 `(H, W, C)` image whole."""
        with self._lock:
            run = self._lite if self._is_stored() else self._keras
            return np.asarray(run(image=np.ascontiguousarray(image[None]))["denoised"])[0]

    def write(self, folder: Path) -> None:
        """Make a new model folder with the present weights."""
        if self._folder and self._is_stored():
            self.card.verify(self._folder)
            for name in FILES:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self._folder / name, folder / name)
            self.card.write(folder)
            return
        from opd_tf.zoo import store

        with quiet():
            store.write(self.network, replace(self.card, scores={}), folder)
