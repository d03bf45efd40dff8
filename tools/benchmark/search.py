"""The search: whether its objective ranks models as a clean image would, and what it finds."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from scipy.stats import spearmanr

import opd_tf
from tools.benchmark.common import FRAMES, Burst, Figures, kodak_bursts, noisy_scenes, score

TRIALS = 13
POOR_RECIPE = """
network = { name = "fast", widths = [16, 16, 16] }
strategy = "noise2noise"
learning_rate = 3e-5
batch = 1
"""


def _true_psnr(model: opd_tf.Model, bursts: list[Burst], m: int) -> float:
    fused = (model.fuse(frames[:m], motion="none") for _, frames in bursts)
    return float(np.mean([score(burst[0], x) for burst, x in zip(bursts, fused, strict=True)]))


def ranking(data: Path) -> Figures:
    """Random trials of 15 s. The objective sees noisy training scenes; the truth is Kodak's."""
    import keras_tuner

    from opd_tf.training import load_checkpoint
    from opd_tf.tuning import DenoiserHyperModel
    from opd_tf.tuning.objective import Objective

    space, bursts = DenoiserHyperModel(noisy_scenes(data), minutes=0.25), kodak_bursts(data, 128)
    with tempfile.TemporaryDirectory() as scratch:
        tuner = keras_tuner.RandomSearch(space, space.objective, TRIALS, 1, directory=scratch)
        tuner.search(verbose=0)
    single, rows = Objective(space.data, space.space.base, "single"), []
    for trial in tuner.oracle.trials.values():
        if not trial.metrics.get_last_value("fault"):
            model = load_checkpoint(space.folder(space.space.declare(trial.hyperparameters)))
            one = single.psnr(model)
            rows.append([trial.score, one, *(_true_psnr(model, bursts, m) for m in (FRAMES, 1))])
    table = np.transpose(rows)
    yield "trials scored", len(rows), "12 or more"
    for use, estimated, true in zip(("fuse", "single"), table[:2], table[2:], strict=True):
        yield f"{use}, rank correlation with true PSNR", spearmanr(estimated, true)[0], "0.9"
        yield f"{use}, spread of true PSNR, dB", np.ptp(true), ""
        yield f"{use}, true PSNR lost by its choice, dB", true.max() - true[estimated.argmax()], ""


def ten_minutes(data: Path) -> Figures:
    """`tune` for 10 minutes from a poor recipe, against `train` with all of its defaults."""
    bursts, fused = kodak_bursts(data, 500), {}
    with tempfile.TemporaryDirectory() as scratch:
        scenes, recipe = Path(scratch, "scenes"), Path(scratch, "poor.toml")
        scenes.mkdir()
        recipe.write_text(POOR_RECIPE, encoding="utf-8")
        for index, frames in enumerate(noisy_scenes(data)):
            tifffile.imwrite(scenes / f"{index}.tif", frames, photometric="rgb")
        for name, options in (("train", []), ("tune", ["--recipe", str(recipe)])):
            folder, start = Path(scratch, name), time.perf_counter()
            command = ["-m", "opd_tf", name, str(scenes), "-o", str(folder), *options]
            subprocess.run([sys.executable, *command], check=True)
            yield f"{name}, the whole command, s", time.perf_counter() - start, ""
            model = opd_tf.load(folder)
            yield f"{name}, steps of the model", model.card.training["steps"], ""
            fused[name] = _true_psnr(model, bursts, FRAMES)
            yield f"{name}, Kodak500, {FRAMES} frames, dB", fused[name], ""
            yield f"{name}, Kodak500, 1 frame, dB", _true_psnr(model, bursts, 1), ""
    yield f"tune over train, {FRAMES} frames, dB", fused["tune"] - fused["train"], "0 or more"
