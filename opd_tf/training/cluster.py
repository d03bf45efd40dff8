"""Runs a `train_step` on one device, or on the replicas of a `tf.distribute` strategy.

Keras's `fit` fails under `MultiWorkerMirroredStrategy`, so steps go through `run` instead.
"""

from collections.abc import Callable

import tensorflow as tf

from opd_tf.errors import InputError
from opd_tf.training.bursts import Source
from opd_tf.training.pipeline import make_dataset
from opd_tf.training.recipe import Recipe
from opd_tf.training.strategy import Strategy


class Cluster:
    """The devices of a run. Every worker makes the same calls, and gets the same answers."""

    def __init__(self, distribute: tf.distribute.Strategy | None = None) -> None:
        self.distribute = distribute or tf.distribute.get_strategy()
        self.scope, self.replicas = self.distribute.scope, self.distribute.num_replicas_in_sync
        self.is_chief = bool(self.distribute.extended.should_checkpoint)

    def _mean(self, value: tf.Tensor) -> tf.Tensor:
        return self.distribute.reduce("mean", self.distribute.run(tf.identity, (value,)), None)

    def mean(self, value: float) -> float:
        """The mean of every worker's value."""
        return float(self._mean(tf.constant(value, tf.float64)))

    def check(self, recipe: Recipe, fingerprint: int) -> None:
        """Refuse a batch that cannot be shared out, and workers that are not in one run."""
        if recipe.batch % self.replicas:
            raise InputError(
                f"batch must divide among {self.replicas} replicas. Received: {recipe.batch}"
            )
        if self.mean(abs(self.mean(fingerprint) - fingerprint)) > 1e-3:
            raise InputError(
                "The workers differ in their data, settings or checkpoint. Give all the same "
                "command, and a folder for checkpoints that all can read."
            )

    def stepper(
        self, strategy: Strategy, source: Source, recipe: Recipe, first_step: int
    ) -> Callable[[float, float], tuple[float, float]]:
        """A function that takes the next step, at a learning rate.

        It is also given this worker's clock, and returns the loss and the workers' mean clock.
        """

        def shards(context: tf.distribute.InputContext) -> tf.data.Dataset:
            worker = context.input_pipeline_id, context.num_input_pipelines
            whole = make_dataset(source, recipe, first_step, *worker)
            return whole.rebatch(recipe.batch // self.replicas, drop_remainder=True)

        batches = iter(self.distribute.distribute_datasets_from_function(shards))

        @tf.function(autograph=False)
        def on_replicas(rate: tf.Tensor, clock: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            strategy.optimizer.learning_rate.assign(rate)
            loss = self.distribute.run(strategy.train_step, (next(batches),))["step_loss"]
            return self.distribute.reduce("mean", loss, None), self._mean(clock)

        def step(rate: float, clock: float) -> tuple[float, float]:
            try:
                loss, agreed = on_replicas(
                    tf.constant(rate, "float32"), tf.constant(clock, "float64")
                )
            except (tf.errors.UnavailableError, tf.errors.AbortedError) as error:
                raise ConnectionError(
                    "A worker was lost. Restart all of them to resume."
                ) from error
            return float(loss), float(agreed)

        return step
