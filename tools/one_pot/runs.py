"""One short training run, and its scores."""

import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from opd_tf.arrays import Array
from opd_tf.networks import build_network
from opd_tf.training import load_recipe, loop, sources
from opd_tf.training.bursts import Source
from tools import short_run
from tools.benchmark import oct_scans
from tools.one_pot.data import PATCH, cases, scores, training

STEPS, BATCH, CURVE_POINTS = 1000, 4, 10


def train(
    data: Path, noise: str, level: float, m: int, strategy: str, swap: float, seed: int
) -> dict[str, Any]:
    """Train the compact network from scratch as the paper would: no guard, no weighting."""
    plan = load_recipe(
        strategy=strategy,
        strategy_settings={"swap": swap} if strategy == "noise2noise" else {},
        steps=STEPS,
        batch=BATCH,
        patch=PATCH,
        frames=m,
        motion="a-scan",
        guard=0,
        texture=0,
        balance=0,
        learning_rate=7e-3,
        seed=seed,
    )
    source: Source = (
        sources.from_scenes(data / "oct/train", plan).training
        if noise == "oct"
        else training(data, noise, level, m, seed, clean=strategy == "noise2clean")
    )
    keras.utils.set_random_seed(seed)
    precision = loop.fastest_precision()
    network = build_network(**load_recipe("gaussian-rc").network, precision=precision)
    shape = tf.TensorSpec((None, None, None, 1 if noise == "oct" else 3))
    traced = tf.function(network, input_signature=[shape], autograph=False)

    def denoise(images: Array) -> Array:
        return np.asarray(traced(images))

    def fuse(frames: Array) -> Array:
        """Each strategy fuses as it was trained to. Only subset coupling has seen means."""
        return denoise(frames.mean(0)[None] if strategy == "subset" else frames).mean(0)

    sets, curve, stamps = cases(data, noise, level), [], []
    for count in short_run.steps(network, plan, source, precision):
        stamps.append(time.process_time())
        if noise != "oct" and count % (STEPS // CURVE_POINTS) == 0:
            curve.append(np.mean([c.score(denoise(c.frames[:1])[0]) for c in sets["Kodak"]]))
    found = {**scores(sets, denoise, fuse), "ms": 1000 * float(np.median(np.diff(stamps)))}
    if noise == "oct":
        rng, kept = np.random.default_rng(0), []
        for scan in (case.frames[:1] for case in sets["OCT"]):
            added = oct_scans.lesions(scan[0], oct_scans.disc, rng)
            kept.append(np.sum((denoise(scan + added) - denoise(scan)) * added) / np.sum(added**2))
        found["kept"] = 100 * float(np.mean(kept))
    return {**found, "curve": curve}
