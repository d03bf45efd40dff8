"""Bursts `(m, H, W, C)` to train on: cut from real scenes, or simulated from photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator

from opd_tf.arrays import Array, box
from opd_tf.training.content import CONTENTS
from opd_tf.training.noise import NOISE_MODELS, log_uniform
from opd_tf.training.recipe import Recipe
from opd_tf.training.scenes import Scene
from opd_tf.training.structures import draw_spots, draw_structures, draw_texture

LEAST_NOISE = 1e-3
MOST_CONTRAST = 40
ALL = slice(None)


@dataclass(frozen=True)
class Burst:
    """Frames `(m, H, W, C)` that span about 0 to 1, their targets, and one frame's noise."""

    frames: Array
    targets: Array
    noise: float


class Source(Protocol):
    """Draws bursts that share their number of frames and their size.

    A `part` of the `count` bursts holds what the whole would, and costs only its share.
    """

    def draw(self, rng: Generator, count: int, part: slice = ALL) -> list[Burst]: ...


def _spotted(rng: Generator, burst: Burst, share: float) -> Burst:
    """Sometimes, the burst with stars or hot pixels in every frame, far above the noise."""
    if not share or rng.random() >= share:
        return burst
    spots = np.float32(burst.noise) * draw_spots(rng, *burst.frames.shape[1:3])
    return Burst(burst.frames + spots, burst.targets + spots, burst.noise)


def _pick[Item](rng: Generator, items: Sequence[Item], weights: Sequence[float]) -> Item:
    totals = np.cumsum(weights)
    return items[int(np.searchsorted(totals, rng.random() * totals[-1]))]


@dataclass(frozen=True)
class SimulatedBursts:
    """Clean photos `(H, W, 1 or 3)` under the recipe's noise models.

    Unless the recipe asks for `references`, only the noisy frames leave this class.
    """

    photos: Sequence[Array]
    recipe: Recipe

    def draw(self, rng: Generator, count: int, part: slice = ALL) -> list[Burst]:
        return [self.burst(own) for own in rng.spawn(count)[part]]

    def burst(self, rng: Generator) -> Burst:
        """One burst."""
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
        burst = Burst(frames, clean[None] if recipe.references else targets, noise)
        return _spotted(rng, burst, recipe.spots)


@dataclass(frozen=True)
class SceneBursts:
    """Crops of aligned scenes, beside any bursts that the recipe simulates.

    One scene sets each batch's size and number of frames.
    """

    scenes: Sequence[Scene]
    recipe: Recipe

    def draw(self, rng: Generator, count: int, part: slice = ALL) -> list[Burst]:
        lead = self._scene(rng, self.scenes)
        m, size = min(lead.count, self.recipe.frames), min(lead.side, self.recipe.patch)
        able = [scene for scene in self.scenes if scene.count >= m and scene.side >= size]
        like = self.recipe.model_copy(update={"frames": m, "patch": size})

        def burst(index: int, own: Generator) -> Burst:
            if like.simulate and own.random() >= like.real:
                # Generated content needs no photo.
                return SimulatedBursts([np.zeros(0)], like).burst(own)
            return self._burst(own, self._scene(own, able) if index else lead, m, size)

        return [burst(*drawn) for drawn in list(enumerate(rng.spawn(count)))[part]]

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
        return _spotted(rng, Burst(frames, frames, scene.noise), recipe.spots)


def loss_gain(burst: Burst, balance: float) -> float:
    """A gain for a burst which, to a network that ignores gain, is a weight on its loss.

    A gradient grows with both the noise and the contrast, so the gain is one over a geometric
    mean of the two, with the share `balance` for the noise. Otherwise a few very noisy or very
    sharp bursts would drown out the rest. A `balance` of 0 turns it off.
    """
    if not balance:
        return 1.0
    first, noise = np.ascontiguousarray(burst.frames[0]), max(burst.noise, LEAST_NOISE)
    detail = (first - box(first, 9)).clip(-MOST_CONTRAST * noise, MOST_CONTRAST * noise)
    contrast = max(float(np.std(detail)), noise)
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


def split[Item](items: Sequence[Item], recipe: Recipe) -> tuple[list[Item], list[Item]]:
    """Divide two or more whole scenes or photos into training and validation."""
    order = np.random.default_rng(recipe.seed).permutation(len(items)).tolist()
    held = max(1, round(recipe.validation * len(items)))
    return [items[i] for i in order[held:]], [items[i] for i in order[:held]]
