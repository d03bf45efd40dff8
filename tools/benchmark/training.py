"""How fast training is: against CAREamics, and against its own bare step. Use a quiet machine."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

import opd_tf
from opd_tf.arrays import Array
from opd_tf.networks import build_network
from opd_tf.training import SubsetCoupling, datasets, load_recipe, loop
from tools.benchmark.common import Figures, kodak_bursts, noisy_scenes, score
from tools.benchmark.peers import peer_python

PEER_MINUTES = 10
OUR_MINUTES = (0.5, 2.25)
STEPS = 150


def careamics(data: Path) -> Figures:
    """From scratch on the same frames, scored on one frame of each Kodak photo's middle."""
    if "PEER_PYTHON" not in os.environ:
        print("careamics: skipped, since PEER_PYTHON is not set")
        return
    scenes, bursts = noisy_scenes(data), kodak_bursts(data, 256)
    test = np.array([frames[0] for _, frames in bursts])

    def scored(results: Array) -> float:
        return float(np.mean([score(b[0], x) for b, x in zip(bursts, results, strict=True)]))

    precision = "32-true" if loop.fastest_precision() == "float32" else "bf16-mixed"
    job, best = Path(__file__).with_name("careamics_job.py"), 0.0
    for method in ("n2n", "n2v"):
        with tempfile.TemporaryDirectory() as scratch:
            np.save(Path(scratch, "scenes.npy"), scenes)
            np.save(Path(scratch, "test.npy"), test)
            # Isolated, so that the job's neighbours do not shadow the peer's modules.
            command = [peer_python(), "-I", str(job), method, str(PEER_MINUTES), precision]
            subprocess.run(command, cwd=scratch, check=True)
            moments = list(map(scored, np.load(Path(scratch, "results.npy"))))
        for number, value in enumerate(moments, 1):
            yield f"{method}, after {PEER_MINUTES * number / len(moments):g} minutes, dB", value, ""
        best = max(best, *moments)
    for minutes in OUR_MINUTES:
        start = time.perf_counter()
        model = opd_tf.train(scenes, minutes=minutes)
        yield f"ours, {minutes} minutes, the whole call, s", time.perf_counter() - start, "150"
        ours = scored(np.array([model.denoise(image) for image in test]))
        yield f"ours, {minutes} minutes, dB", ours, f"{best:.2f}"


def throughput(data: Path) -> Figures:
    """`fit` on the pipeline, against the same step on one batch that is held in memory."""
    precision = loop.fastest_precision()
    for label, source, recipe in (
        ("real scenes", noisy_scenes(data), load_recipe()),
        ("simulated noise", data / "photos/train", load_recipe("gaussian")),
    ):
        network = build_network(**recipe.network, precision=precision)
        strategy = SubsetCoupling(network, **recipe.strategy_settings)
        strategy.compile(optimizer=loop.make_optimizer(recipe, precision), jit_compile=False)
        batches = datasets(source, recipe)[0]
        held, step = next(iter(batches)), tf.function(strategy.train_step)
        strategy.fit(batches, steps_per_epoch=5, verbose=0, shuffle=False)
        step(held)
        start = time.perf_counter()
        strategy.fit(batches, steps_per_epoch=STEPS, verbose=0, shuffle=False)
        middle = time.perf_counter()
        for _ in range(STEPS):
            float(step(held)["loss"])
        bare = time.perf_counter() - middle
        yield f"{label}, the bare step, ms", 1000 * bare / STEPS, ""
        yield f"{label}, fit's share of its throughput, %", 100 * bare / (middle - start), "90"
