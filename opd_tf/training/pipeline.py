"""The tf.data pipeline: `(batch, m, H, W, C)` bursts, from real scenes or simulated from photos.

A batch depends only on the seed and its step, so a resumed run sees what an unbroken one would.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
import tensorflow as tf
from numpy.random import Generator

from opd_tf.arrays import Array, box
from opd_tf.training.content import CONTENTS
from opd_tf.training.noise import NOISE_MODELS, log_uniform
from opd_tf.training.recipe import Recipe
from opd_tf.training.scenes import Scene
from opd_tf.training.structures import draw_structures, draw_texture

Item = TypeVar("Item")

LEAST_NOISE = 1e-3


@dataclass(frozen=True)
class Burst:
    """Frames `(m, H, W, C)` that span about 0 to 1, their targets, and one frame's noise."""

    frames: Array
    targets: Array
    noise: float


class Source(Protocol):
    """Draws bursts that share their number of frames and their size."""

    def draw(self, rng: Generator, count: int) -> list[Burst]: ...


def _pick(rng: Generator, items: Sequence[Item], weights: Sequence[float]) -> Item:
    totals = np.cumsum(weights)
    return items[int(np.searchsorted(totals, rng.random() * totals[-1]))]


@dataclass(frozen=True)
class SimulatedBursts:
    """Clean photos `(H, W, 1 or 3)` under the recipe's noise models.

    Unless the recipe asks for `references`, only the noisy frames leave this class.
    """

    photos: Sequence[Array]
    recipe: Recipe

    def draw(self, rng: Generator, count: int) -> list[Burst]:
        return [self._burst(rng) for _ in range(count)]

    def _burst(self, rng: Generator) -> Burst:
        recipe = self.recipe
        kind = _pick(rng, recipe.simulate, [kind.weight for kind in recipe.simulate])
        photo = self.photos[int(rng.integers(len(self.photos)))]
        clean = CONTENTS[kind.content](rng, photo, recipe.patch)
        if rng.random() < kind.grey:
            clean = clean.mean(axis=2, keepdims=True)
        if rng.random() < recipe.guard:
            contrast = log_uniform(rng, 0.1, 1) * float(clean.std() + 0.02)
            tint = rng.uniform(0.3, 1.3, clean.shape[2])
            clean = (clean + contrast * tint * draw_structures(rng, *clean.shape[:2])).clip(0)
        clean = clean.astype(np.float32)
        level = log_uniform(rng, *kind.level) if isinstance(kind.level, tuple) else kind.level
        frames = targets = NOISE_MODELS[kind.noise](rng, clean, recipe.frames, level)
        if rng.random() < kind.clipped:
            frames = np.rint(frames.clip(0, 1) * 255) / 255
            targets = frames if kind.clip_targets else targets
        noise = float(np.std(frames[0] - frames[1])) / 2**0.5
        return Burst(frames, clean[None] if recipe.references else targets, noise)


@dataclass(frozen=True)
class SceneBursts:
    """Crops of aligned scenes. One scene sets each batch's size and number of frames."""

    scenes: Sequence[Scene]
    recipe: Recipe

    def draw(self, rng: Generator, count: int) -> list[Burst]:
        lead = self._scene(rng, self.scenes)
        m, size = min(lead.count, self.recipe.frames), min(lead.side, self.recipe.patch)
        able = [scene for scene in self.scenes if scene.count >= m and scene.side >= size]
        scenes = [lead, *(self._scene(rng, able) for _ in range(count - 1))]
        return [self._burst(rng, scene, m, size) for scene in scenes]

    @staticmethod
    def _scene(rng: Generator, scenes: Sequence[Scene]) -> Scene:
        return _pick(rng, scenes, [scene.area**0.5 for scene in scenes])

    def _burst(self, rng: Generator, scene: Scene, m: int, size: int) -> Burst:
        recipe = self.recipe
        frames = scene.crop(rng, m, size)[:, :, :: rng.choice((-1, 1))]
        # Only colour photos are turned: the noise of a scanner or detector has a direction.
        if frames.shape[3] == 3:
            frames = np.rot90(frames, int(rng.integers(4)), axes=(1, 2))
            frames = frames[..., rng.permutation(3)] if rng.random() < 0.5 else frames
        for draw, share in ((draw_structures, recipe.guard), (draw_texture, recipe.texture)):
            if rng.random() < share:
                frames = frames + np.float32(scene.noise) * draw(rng, size, size)
        return Burst(frames, frames, scene.noise)


def loss_gain(burst: Burst, balance: float) -> float:
    """A gain for a burst which, to a network that ignores gain, is a weight on its loss.

    A gradient grows with both the noise and the contrast, so the gain is one over a geometric
    mean of the two, with the share `balance` for the noise. Otherwise a few very noisy or very
    sharp bursts would drown out the rest. A `balance` of 0 turns it off.
    """
    if not balance:
        return 1.0
    first, noise = np.ascontiguousarray(burst.frames[0]), max(burst.noise, LEAST_NOISE)
    contrast = max(float(np.std(first - box(first, 9))), noise)
    return noise**-balance * contrast ** (balance - 1)


def collate(bursts: Sequence[Burst], balance: float = 0.0) -> tuple[Array, Array]:
    """Stack bursts into `(frames, targets)` with three channels, each times its `loss_gain`."""
    frames = np.empty((len(bursts), *bursts[0].frames.shape[:3], 3), np.float32)
    targets = np.empty((len(bursts), *bursts[0].targets.shape[:3], 3), np.float32)
    for index, burst in enumerate(bursts):
        gain = np.float32(loss_gain(burst, balance))
        np.multiply(burst.frames, gain, out=frames[index])
        np.multiply(burst.targets, gain, out=targets[index])
    return frames, targets


def make_dataset(source: Source, recipe: Recipe, first_step: int = 0) -> tf.data.Dataset:
    """An endless dataset of `(frames, targets)`, both `(batch, m, H, W, 3)`.

    Grey bursts come as three equal channels, so that they can share a batch with colour.
    """

    def batch(step: int) -> tuple[Array, ...]:
        bursts = source.draw(np.random.default_rng([recipe.seed, step]), recipe.batch)
        return collate(bursts, recipe.balance)

    def load(step: tf.Tensor) -> tuple[tf.Tensor, ...]:
        parts = tf.numpy_function(batch, [step], [tf.float32, tf.float32], stateful=False)
        return tuple(tf.ensure_shape(part, (recipe.batch, None, None, None, 3)) for part in parts)

    return tf.data.Dataset.counter(first_step).map(load, num_parallel_calls=2).prefetch(4)


def split(items: Sequence[Item], recipe: Recipe) -> tuple[list[Item], list[Item]]:
    """Divide two or more whole scenes or photos into training and validation."""
    order = np.random.default_rng(recipe.seed).permutation(len(items))
    held = max(1, round(recipe.validation * len(items)))
    return [items[i] for i in order[held:]], [items[i] for i in order[:held]]
