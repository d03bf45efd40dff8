"""Trains a recipe's stages, and writes the weights to an `.npz` file for `save`.

KERAS_BACKEND=jax python -m tools.accelerate.train PHOTOS --recipe gaussian -o gaussian.npz
"""

import argparse
import os
from pathlib import Path
from typing import Any

import jax
import keras

from opd_tf.networks import build_network
from opd_tf.training.recipe import Recipe, load_recipe
from opd_tf.training.sources import from_photos
from tools.accelerate import pool, steps
from tools.accelerate.result import Result


def train(
    photos: Any, plan: Recipe, output: Path, init: Path | None, workers: int, gigabytes: float
) -> None:
    """`init` is the file of an earlier run, which stands in for the recipe's starting model."""
    data, stages = from_photos(photos, plan), plan.staged()
    processes = pool.start_workers([(data.following(s).training, s) for s in stages], workers)
    start, taken = Result.read(init) if init else None, []
    architecture = start.architecture if start else plan.network
    keras.utils.set_random_seed(plan.seed)
    network = build_network(**architecture, precision="mixed_bfloat16")
    if start:
        network.set_weights(start.weights)
    for index, stage in enumerate(stages):
        bursts = pool.Pool(processes, workers, index, gigabytes)
        try:
            taken.append(steps.run(stage, network, bursts, f"{output.stem}, {stage.strategy}"))
        finally:
            bursts.close()
        device = jax.devices()[0].device_kind
        Result(network.get_weights(), architecture, taken, device).write(output)
    processes.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--recipe", required=True)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--init", type=Path, help="the output of the run to start from")
    parser.add_argument("--gigabytes", type=float, default=10, help="of bursts kept on the device")
    args = parser.parse_args()
    recipe, cores = load_recipe(args.recipe), os.cpu_count() or 1
    train(args.photos, recipe, args.output, args.init, cores, args.gigabytes)
