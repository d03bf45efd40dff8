"""One-pot denoising: every frame of a scene supervises the others (Jin et al., BMVC 2022)."""

from typing import Any

import keras
from keras import ops

from opd_tf import losses
from opd_tf.training.strategy import Logs, Strategy, mean_of, unpack


class RandomCoupling(Strategy):
    """OPD-RC, Eq. 5-6: each step splits a burst into random halves and pairs them one to one.

    With an odd number of frames, a random one sits the step out.
    """

    def train_step(self, data: Any) -> Logs:
        frames, targets = self.shuffled(*unpack(data))
        half = ops.shape(frames)[1] // 2
        return self.supervise(frames[:, :half], targets[:, half : 2 * half])


class AlienationLoss(Strategy):
    """OPD-AL, Eq. 10-11: every output is scored against every other frame, less the MSA term.

    With a positive `weight` the loss scores the mean of the outputs, so the model fuses by
    averaging them and is weak on one frame. The paper prints 1; its authors' code uses -1.
    """

    def __init__(self, network: keras.Model, weight: float = 1.0, **settings: Any) -> None:
        super().__init__(network, **settings)
        self.weight = weight
        if weight > 0:
            self.fuse_rule = "mean-output"

    def train_step(self, data: Any) -> Logs:
        frames, targets = unpack(data)
        return self.descend(lambda: losses.alienation_loss(targets, self.each(frames), self.weight))


class SubsetCoupling(Strategy):
    """The mean of a random subset of a burst is the input, and the mean of the rest its target.

    One network then serves any number of frames in one pass. The subset's size is drawn
    evenly on a log scale, from 1 to `max_inputs` or to all frames but one.
    """

    def __init__(self, network: keras.Model, max_inputs: int = 2**16, **settings: Any) -> None:
        super().__init__(network, **settings)
        self.max_inputs = max_inputs

    def train_step(self, data: Any) -> Logs:
        frames, targets = unpack(data)
        batch, m = ops.shape(frames)[:2]
        largest = ops.cast(ops.minimum(m - 1, self.max_inputs), "float32")
        size = ops.minimum(ops.floor((largest + 1) ** self.uniform((batch, 1), stream=1)), largest)
        rank = ops.cast(ops.argsort(self.uniform((batch, m)), axis=1), "float32")
        chosen = ops.cast(rank < size, "float32")
        inputs, rest = mean_of(frames, chosen), mean_of(targets, 1 - chosen)
        return self.supervise(inputs[:, None], rest[:, None])
