"""Bare training steps for experiments, which score a run's last weights themselves."""

from collections.abc import Iterator

import keras

from opd_tf.training import Recipe, loop, trainer
from opd_tf.training.bursts import Source
from opd_tf.training.cluster import Cluster


def steps(network: keras.Model, recipe: Recipe, source: Source, precision: str) -> Iterator[int]:
    """Train for the recipe's `steps`, and yield the count after each."""
    strategy, length = trainer.make_strategy(recipe, network), int(recipe.length)
    strategy.compile(optimizer=loop.make_optimizer(recipe, precision), jit_compile=False)
    strategy.optimizer.build(strategy.learned)
    step = Cluster().stepper(strategy, source, recipe, 0)
    for index in range(length):
        step(loop.learning_rate(recipe, index, index / length), 0)
        yield index + 1
