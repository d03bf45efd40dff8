"""The tf.data pipeline of `(batch, m, H, W, C)` bursts.

A batch depends only on the seed and its step, so a resumed run sees what an unbroken one would.
"""

from functools import partial

import numpy as np
import tensorflow as tf

from opd_tf.arrays import Array
from opd_tf.training.bursts import ALL, Source, collate
from opd_tf.training.recipe import Recipe


def draw_batch(source: Source, recipe: Recipe, step: int, part: slice = ALL) -> tuple[Array, Array]:
    """A step's `(frames, targets)`, both `(batch, m, H, W, 3)`, or a part of them.

    Grey bursts come as three equal channels, so that they can share a batch with colour.
    """
    bursts = source.draw(np.random.default_rng([recipe.seed, step]), recipe.batch, part)
    return collate(bursts, recipe.balance)


def make_dataset(
    source: Source, recipe: Recipe, first_step: int = 0, worker: int = 0, workers: int = 1
) -> tf.data.Dataset:
    """An endless dataset of `draw_batch`. Each of several workers draws only its own part."""
    size = recipe.batch // workers
    batch = partial(draw_batch, source, recipe, part=slice(worker * size, (worker + 1) * size))

    def load(step: tf.Tensor) -> tuple[tf.Tensor, ...]:
        parts = tf.numpy_function(batch, [step], [tf.float32, tf.float32], stateful=False)
        return tuple(tf.ensure_shape(part, (size, None, None, None, 3)) for part in parts)

    # Nothing here needs tuning, and freeing an iterator waits for the tuner's thread to wake.
    options = tf.data.Options()
    options.autotune.enabled = False
    batches = tf.data.Dataset.counter(first_step).map(load, num_parallel_calls=2)
    return batches.prefetch(4).with_options(options)
