"""What the recurring-patterns network's settings and training are worth, on held-out photos."""

import time
from pathlib import Path

import keras
import numpy as np

import opd_tf
from opd_tf.arrays import Array
from opd_tf.frames.noise import centre
from opd_tf.networks import build_network
from opd_tf.training import load_recipe, loop, trainer
from opd_tf.training.pipeline import make_dataset
from opd_tf.training.recipe import Stage
from opd_tf.training.sources import from_photos
from tools import short_run
from tools.benchmark.common import Figures, one_frame

# A wide stride makes steps cheap, so that the matcher sees many crops in little time.
SHORT_STAGES = (
    Stage(
        strategy="pairs",
        learning_rate=4e-3,
        schedule="constant",
        patch=64,
        strategy_settings={"partners": 8},
    ),
    Stage(
        strategy="matching",
        learning_rate=4e-3,
        batch=12,
        strategy_settings={"stride": 8, "block": 2},
    ),
)


def held_out(data: Path) -> list[Array]:
    """The middles of the training photos that the zoo's recipes hold out."""
    source = from_photos(data / "photos/train", load_recipe("patterns")).validation
    return [centre(photo, 216).astype(np.float32) for photo in vars(source)["photos"]]


def windows(data: Path) -> Figures:
    """Table III's windows, each exact, with the shipped weights."""
    photos = held_out(data)
    shipped = opd_tf.load("patterns", match_only=True)
    yield "the shipped search, match only, dB", one_frame(shipped, photos, 25), ""
    for window in (15, 23, 31):
        model = opd_tf.load("patterns", window=window, block=1, match_only=True)
        model.denoise(photos[0][:32, :32])
        start = time.perf_counter()
        yield f"window {window}, match only, dB", one_frame(model, photos, 25), ""
        yield f"window {window}, s a photo", (time.perf_counter() - start) / len(photos), ""


def ablations(data: Path) -> Figures:
    """The matcher's two stages, cut to 1,200 steps in all, with their last weights scored."""
    recipe = load_recipe("patterns", stages=SHORT_STAGES, batch=4, patch=32, frames=16)
    photos, precision = held_out(data), loop.fastest_precision()
    source = from_photos(data / "photos/train", recipe)
    for label, lengths, references in (
        ("noisy targets", (100, 1100), False),
        ("clean targets", (100, 1100), True),
        ("noisy targets, no pre-training", (0, 1200), False),
    ):
        keras.utils.set_random_seed(0)
        network = build_network(**recipe.network, match_only=True, precision=precision)
        for stage, steps in zip(recipe.staged(), lengths, strict=True):
            if steps:
                plan = load_recipe(stage, references=references, steps=steps)
                list(short_run.steps(network, plan, source.following(plan).training, precision))
        model = opd_tf.Model(opd_tf.load("patterns").card, network)
        yield f"{label}, match only, dB", one_frame(model, photos, 25), ""


def paper_size(data: Path) -> Figures:
    """A few small steps of each stage of `paper-patterns`, and its loss on one held-out batch."""
    recipe = load_recipe("paper-patterns")
    keras.utils.set_random_seed(0)
    photos, network = from_photos(data / "photos/train", recipe), build_network(**recipe.network)
    sizes = ((4, 96, 60), (4, 32, 40), (1, 32, 30))
    for stage, (batch, patch, steps) in zip(recipe.staged(), sizes, strict=True):
        plan = load_recipe(stage, batch=batch, patch=patch)
        drawn, strategy = photos.following(plan), trainer.make_strategy(plan, network)
        optimizer = loop.make_optimizer(plan, "float32")
        strategy.compile(optimizer=optimizer, jit_compile=False)
        held = make_dataset(drawn.validation, plan).take(4)
        # Fitting at a rate of zero measures a stage's own loss.
        for when, rate, batches in (
            ("before", 0, held),
            ("", plan.learning_rate, make_dataset(drawn.training, plan).take(steps)),
            (f"after {steps} steps", 0, held),
        ):
            optimizer.learning_rate.assign(rate)
            loss = strategy.fit(batches, verbose=0, shuffle=False).history["loss"][0]
            if when:
                yield f"{plan.strategy}, RMS loss {when}, grey levels", 255 * loss**0.5, ""
