"""Our time against FFDNet's and DnCNN's architectures, with random weights, in float32."""

import os
import subprocess
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

import opd_tf
from tools.benchmark.common import Figures

SHAPE = (512, 768, 3)
# Each peer's channels from layer to layer, the factor by which it unshuffles, and our target.
PEERS = {
    "FFDNet": ((13, *[96] * 11, 12), 2, "2.5"),
    "DnCNN": ((3, *[64] * 19, 3), 1, "8"),
}
TORCH = """
import itertools, sys, timeit, torch
height, width, *channels = map(int, sys.argv[1:])
layers = [(torch.nn.Conv2d(a, b, 3, padding=1), torch.nn.ReLU(True))
          for a, b in itertools.pairwise(channels)]
network = torch.nn.Sequential(*itertools.chain(*layers))[:-1].to(memory_format=torch.channels_last)
image = torch.rand(1, channels[0], height, width).to(memory_format=torch.channels_last)
with torch.inference_mode():
    print(min(timeit.repeat(lambda: network(image), number=1, repeat=6)))
"""


def _best(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=6))


def _in_tensorflow(size: tuple[int, int], channels: tuple[int, ...]) -> float:
    hidden = [keras.layers.Conv2D(n, 3, padding="same", activation="relu") for n in channels[1:-1]]
    network = keras.Sequential([*hidden, keras.layers.Conv2D(channels[-1], 3, padding="same")])
    image = tf.random.uniform((1, *size, channels[0]))
    network.build(image.shape)
    return _best(partial(tf.function(network), image))


def architectures(data: Path) -> Figures:
    """Peers are timed without their shuffles. `PEER_PYTHON` may name a Python with PyTorch."""
    image = np.random.default_rng(0).random(SHAPE, np.float32)
    ours = _best(partial(opd_tf.load("gaussian").denoise, image))
    yield "gaussian, s", ours, ""
    for name, (channels, factor, target) in PEERS.items():
        size = SHAPE[0] // factor, SHAPE[1] // factor
        times = {"TensorFlow": _in_tensorflow(size, channels)}
        if "PEER_PYTHON" in os.environ:
            command = [os.environ["PEER_PYTHON"], "-c", TORCH, *map(str, (*size, *channels))]
            times["PyTorch"] = float(subprocess.check_output(command))
        for library, seconds in times.items():
            yield f"{name} in {library}, s", seconds, ""
        yield f"{name}'s best time over ours", min(times.values()) / ours, target
