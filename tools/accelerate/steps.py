"""Runs a strategy's own `train_step` under JAX, to a recipe's budget."""

import math
import time
from typing import Any

import jax
import keras

from opd_tf.training.loop import learning_rate, make_optimizer
from opd_tf.training.recipe import Recipe
from opd_tf.training.trainer import make_strategy
from tools.accelerate.pool import Pool

STEPS_AT_ONCE = 10


def _steps(recipe: Recipe, network: keras.Model) -> tuple[Any, Any, list[Any]]:
    """A function that takes several steps, its starting state, and the variables in that."""
    strategy: Any = make_strategy(recipe, network)
    optimizer, learned = make_optimizer(recipe, "mixed_bfloat16"), strategy.learned
    optimizer.build(learned)
    strategy.descend = lambda objective: objective()

    def loss(weights: Any, batch: Any, key: Any) -> Any:
        strategy.uniform = lambda shape, stream=0, per_burst=True: jax.random.uniform(
            jax.random.fold_in(key, stream), shape
        )
        with keras.StatelessScope(list(zip(learned, weights, strict=True))):
            return strategy.train_step(batch)

    def several(state: Any, arrays: Any, filled: Any, rate: Any, first: Any) -> Any:
        def one(state: Any, step: Any) -> Any:
            (weights, slots), key = state, jax.random.fold_in(jax.random.key(recipe.seed), step)
            rows = jax.random.randint(jax.random.fold_in(key, 99), (recipe.batch,), 0, filled)
            batch = tuple(array[rows] for array in arrays)
            value, gradients = jax.value_and_grad(loss)(weights, batch, key)
            slots = [
                rate if variable is optimizer._learning_rate else slot
                for variable, slot in zip(optimizer.variables, slots, strict=True)
            ]
            return optimizer.stateless_apply(slots, gradients, weights), value

        state, values = jax.lax.scan(one, state, first + jax.numpy.arange(STEPS_AT_ONCE))
        return state, values.mean()

    state = tuple([v.value for v in group] for group in (learned, optimizer.variables))
    return jax.jit(several), state, learned


def run(recipe: Recipe, network: keras.Model, pool: Pool, label: str) -> tuple[int, float]:
    """Train the network in place. Returns the steps and seconds taken, compilation aside."""
    several, state, learned = _steps(recipe, network)
    start = time.monotonic()
    with pool.lock:
        lowered = several.lower(state, pool.arrays, 1, 0.0, 0)
    compiled = lowered.compile()
    print(f"{label}: compiled in {time.monotonic() - start:.0f} s", flush=True)
    step, progress, values, start = 0, 0.0, [], time.monotonic()
    while progress < 1:
        with pool.lock:
            rate = float(learning_rate(recipe, step, progress))
            state, value = compiled(state, pool.arrays, pool.filled, rate, step)
        values.append(value)
        # Waiting for the call before this one keeps the device busy, and the clock honest.
        if not math.isfinite(values[-2:][0]):
            raise FloatingPointError(f"{label} diverged at step {step}.")
        step, seconds, before = step + STEPS_AT_ONCE, time.monotonic() - start, progress
        progress = max(
            step / (recipe.steps or math.inf), seconds / 60 / (recipe.minutes or math.inf)
        )
        if int(5 * progress) > int(5 * before):
            mean, values = sum(map(float, values)) / len(values), []
            print(f"{label}: {seconds:.0f} s, step {step}, loss {mean:.5f}, ", end="")
            print(f"{pool.drawn} batches drawn", flush=True)
    for variable, weight in zip(learned, state[0], strict=True):
        variable.assign(weight)
    return step, seconds
