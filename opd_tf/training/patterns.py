"""The three stages that train the recurring-patterns network (Xia and Chakrabarti, WACV 2020).

The paper scores against clean images. Here one frame is denoised, and the target is the mean of
frames that are kept out of its candidates. Given references, they are the target instead.
"""

from dataclasses import replace
from typing import Any

import keras
from keras import ops

from opd_tf import losses
from opd_tf.networks import PatternNet, averaging, subbands
from opd_tf.networks.base import Tensor
from opd_tf.networks.filters import within
from opd_tf.networks.subbands import PATCH
from opd_tf.training.strategy import Logs, Strategy, mean_of, unpack


def _rest(frames: Tensor, targets: Tensor, shown: Tensor) -> Tensor:
    """The mean target of all frames but the first `shown`."""
    hidden = ops.arange(ops.shape(frames)[1]) >= shown
    return mean_of(targets, ops.cast(hidden, "float32")[None])


class _Stage(Strategy):
    takes_references = True

    def __init__(self, network: keras.Model, **settings: Any) -> None:
        if not isinstance(network, PatternNet):
            raise ValueError('it trains only the patterns network: network = {name = "patterns"}')
        super().__init__(network, **settings)

    @property
    def learned(self) -> list[keras.Variable]:
        return self.network.matcher.trainable_weights


class PairPretraining(_Stage):
    """Eq. 4: each non-overlapping patch is averaged with one drawn at random, and the reverse.

    Args:
        partners: how many times each crop's patches are paired anew.
    """

    def __init__(self, network: keras.Model, partners: int = 1, **settings: Any) -> None:
        super().__init__(network, **settings)
        self.partners = partners

    def train_step(self, data: Any) -> Logs:
        frames, targets = self.shuffled(*unpack(data))
        search = replace(self.network.search, stride=PATCH)
        batch, m, height, width, _ = ops.shape(frames)
        rows, columns = height // PATCH, width // PATCH

        def patches(grid: Tensor) -> Tensor:
            return ops.reshape(grid[:, :rows, :columns], (batch, 1, -1, grid.shape[-1]))

        noisy, target = (
            patches(subbands.analyse(x, PATCH)) for x in (frames[:, 0], _rest(frames, targets, 1))
        )
        # A noisy target adds its variance to both squared errors. A reference has none.
        spread = subbands.analyse(targets[:, 0] - targets[:, -1], PATCH)
        variance = ops.mean(patches(spread) ** 2, 2, keepdims=True) / ops.cast(2 * m - 2, "float32")
        draws = self.uniform((self.partners, rows * columns), stream=1, per_burst=False)
        order = ops.argsort(draws, axis=1)
        order = ops.concatenate([order, ops.argsort(order, axis=1)])

        def partners(x: Tensor) -> Tensor:
            return ops.take(x[:, 0], order, axis=1)

        def objective() -> Tensor:
            matcher = self.network.matcher
            own = averaging.describe(matcher, search, frames[:, 0])
            scaling, noise = noisy[..., -3:], ops.mean(own.noise, axis=(1, 2), keepdims=True)
            levels = matcher.levels(scaling - ops.mean(scaling, axis=2, keepdims=True), noise)
            queries = patches(own.queries) - levels
            keys = patches(own.keys[:, ::PATCH, ::PATCH]) + levels
            scores = ops.cast(matcher.compare(queries, partners(keys)), "float32")
            weights = subbands.for_each_coefficient(scores)
            # One hot pixel in a partner would otherwise outweigh the whole batch.
            other = noisy + within(partners(noisy) - noisy, averaging.MOST_COEFFICIENT * noise)
            return losses.pair_loss(noisy, other, target, weights, variance)

        return self.descend(objective)


class Matching(_Stage):
    """Eq. 3: the matcher is trained end to end, on the error of the averaged patches.

    Args:
        assembled: score the assembled image instead, in which overlapping errors partly cancel.
        stride, block: of the references, if they are not to be the network's.
        bursts: for this many of a batch's bursts, a second term draws candidates from other
            frames too, as `fuse` does.
        helpers: how many other frames those are, at most.
    """

    def __init__(
        self,
        network: keras.Model,
        assembled: bool = False,
        stride: int | None = None,
        bursts: int = 0,
        helpers: int = 4,
        block: int | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(network, **settings)
        self.assembled, self.bursts, self.helpers = assembled, bursts, helpers
        usual = network.search
        self.search = replace(usual, stride=stride or usual.stride, block=block or usual.block)

    def _error(self, image: Tensor, votes: Tensor, target: Tensor) -> Tensor:
        if self.assembled:
            estimate = averaging.first_estimate(self.search, image, votes)
            return losses.mean_squared_error(target, estimate)
        wanted = subbands.analyse(self.search.padded(target - image), self.search.stride)
        return losses.mean_squared_error(wanted, averaging.changes(votes))

    def train_step(self, data: Any) -> Logs:
        frames, targets = self.shuffled(*unpack(data))
        matcher, search, n = self.network.matcher, self.search, self.bursts

        def whole(image: Tensor) -> Tensor:
            """Cut to whole blocks, since a mirrored rim would offer copies of its own noise."""
            _, height, width, _ = ops.shape(image)
            inner = image[:, : height - height % search.pitch, : width - width % search.pitch]
            return self.network.extended(inner, search.pitch, search.span)

        def objective() -> Tensor:
            own = averaging.describe(matcher, search, whole(frames[:, 0]))
            votes = averaging.vote(matcher, search, own, None, training=True)
            loss = self._error(own.image, votes, whole(_rest(frames, targets, 1)))
            if not n:
                return loss
            helpers = frames[:n, 1:-1][:, : self.helpers]
            count, k, *size = ops.shape(helpers)
            others = averaging.describe(matcher, search, whole(ops.reshape(helpers, (-1, *size))))
            rows = ops.arange(count * k) // ops.maximum(k, 1)
            repeated = averaging.Patches(*(ops.take(part, rows, axis=0) for part in own))
            more = averaging.vote(matcher, search, repeated, others, training=True)
            pooled = votes[:n] + ops.sum(ops.reshape(more, (count, k, *ops.shape(votes)[1:])), 1)
            target = whole(_rest(frames[:n], targets[:n], 1 + k))
            share = n / ops.cast(ops.shape(frames)[0], "float32")
            return loss + 2 * share * self._error(own.image[:n], pooled, target)

        return self.descend(objective)


class Regression(_Stage):
    """The regression network is trained on the first estimates of a fixed matcher."""

    @property
    def learned(self) -> list[keras.Variable]:
        return self.network.regression.trainable_weights

    def train_step(self, data: Any) -> Logs:
        frames, targets = self.shuffled(*unpack(data))
        network, (_, _, height, width, _) = self.network, ops.shape(frames)
        own = network.describe(network.extended(frames[:, 0]))
        votes = network.vote(own, training=True)
        estimate = averaging.first_estimate(network.search, own.image, votes)
        target = _rest(frames, targets, 1)
        return self.descend(
            lambda: losses.mean_squared_error(
                target, network.refine(own, estimate, training=True)[:, :height, :width]
            )
        )
