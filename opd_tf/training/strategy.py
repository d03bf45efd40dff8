"""What the strategies share: the update, seeded randomness, and validation on noisy frames."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from opd_tf import losses
from opd_tf.frames.quality import held_out_error
from opd_tf.networks.base import Tensor

Logs = dict[str, Tensor]


def unpack(data: Any) -> tuple[Tensor, Tensor]:
    """Return `(frames, targets)`. Frames are their own targets unless the batch brings others."""
    frames, targets, _ = keras.utils.unpack_x_y_sample_weight(data)
    if len(frames.shape) != 5:
        raise ValueError(f"Frames must be (batch, m, H, W, C). Received: {frames.shape}")
    targets = frames if targets is None else targets
    if len(targets.shape) == 4:
        targets = targets[:, None]
    return ops.cast(frames, "float32"), ops.cast(targets, "float32")


def mean_of(bursts: Tensor, members: Tensor) -> Tensor:
    """The mean of those frames of each burst for which `members`, `(batch, m)`, is 1."""
    shares = members / ops.sum(members, axis=1, keepdims=True)
    return ops.sum(shares[:, :, None, None, None] * bursts, axis=1)


class Strategy(keras.Model):
    """Trains an image-to-image network on bursts of shape `(batch, m, H, W, C)`.

    A batch is `frames`, or `(frames, targets)` when the frames should be scored against
    something other than themselves, such as their unclipped copies.

    Validation needs no clean image. It reports `psnr` for one frame, `fused_psnr` for all
    frames but one, and `gain`, the dB by which that fusion beats their plain mean.

    Args:
        network: any Keras model from `(batch, H, W, C)` to the same shape.
        seed: with the step number, fixes every random choice.
        data_range: the peak of the reported PSNR.
    """

    fuse_rule = "mean-input"
    """`mean-input` denoises the mean of the frames; `mean-output` averages their outputs."""
    takes_references = False
    """Whether one clean image for each burst can stand in for its targets."""

    def __init__(self, network: keras.Model, seed: int = 0, data_range: float = 1.0) -> None:
        super().__init__(dtype="float32")
        self.network, self.seed, self.data_range = network, seed, data_range
        self.averages = {
            name: keras.metrics.Mean(name=name) for name in ("loss", "single", "fused", "plain")
        }

    @property
    def metrics(self) -> list[keras.Metric]:
        return list(self.averages.values())

    @property
    def learned(self) -> list[keras.Variable]:
        """The weights that this strategy trains."""
        return self.network.trainable_weights

    def build(self, input_shape: Any) -> None:
        if not self.network.built:
            self.network(ops.zeros((1, *(size or 64 for size in input_shape[2:]))))

    def call(self, frames: Tensor) -> Tensor:
        """Fuse each burst into one image."""
        if self.fuse_rule == "mean-output":
            return ops.mean(self.each(frames, training=False), axis=1)
        return self.network(ops.mean(frames, axis=1), training=False)

    def each(self, frames: Tensor, training: bool = True) -> Tensor:
        """Run the network on every frame of every burst."""
        shape = ops.shape(frames)
        outputs = self.network(ops.reshape(frames, (-1, *shape[2:])), training=training)
        return ops.reshape(ops.cast(outputs, "float32"), shape)

    def uniform(self, shape: Any, stream: int = 0, per_burst: bool = True) -> Tensor:
        """Random numbers that depend only on the seed and the step, so a resumed run repeats.

        With `per_burst` the first axis is the batch, and a replica gets its own bursts' numbers.
        """
        step = ops.cast(self.optimizer.iterations, "int64")
        seed, context = (
            tf.stack([self.seed, 2 * step + stream]),
            tf.distribute.get_replica_context(),
        )
        every = tf.random.stateless_uniform((context.num_replicas_in_sync, *shape), seed)
        return every[context.replica_id_in_sync_group if per_burst else 0]

    def shuffled(self, frames: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Put the frames of each burst, and their targets, in a new random order."""
        order = ops.argsort(self.uniform(ops.shape(frames)[:2]), axis=1)

        def reordered(bursts: Tensor) -> Tensor:
            batch, m, *image = ops.shape(bursts)
            rows = order % m + m * ops.arange(batch)[:, None]
            return ops.take(ops.reshape(bursts, (-1, *image)), rows, axis=0)

        return reordered(frames), reordered(targets)

    def supervise(self, inputs: Tensor, targets: Tensor) -> Logs:
        """Take one step on the squared error of each input's output against its target."""
        return self.descend(lambda: losses.mean_squared_error(targets, self.each(inputs)))

    def descend(self, objective: Callable[[], Tensor]) -> Logs:
        """Take one step down a loss. Only this and `uniform` tie a strategy to TensorFlow."""
        with tf.GradientTape() as tape:
            loss = objective()
        weights = self.learned
        # Replicas' gradients are summed, so each contributes its share of the mean.
        share = 1 / tf.distribute.get_strategy().num_replicas_in_sync
        values = [weight.value for weight in weights]
        gradients = tape.gradient(loss, values, tf.constant(share), unconnected_gradients="zero")
        self.optimizer.apply(gradients, weights)
        self.averages["loss"].update_state(loss)
        return {"loss": self.averages["loss"].result(), "step_loss": loss}

    def errors(self, frames: Tensor, fuse: Callable[[Tensor], Tensor]) -> Logs:
        """Each burst's estimated squared error: one frame denoised, a fusion, the plain mean."""
        m = ops.cast(ops.shape(frames)[1], "float32")
        variance = ops.var(frames, axis=1) * m / (m - 1)
        first, rest, plain = frames[:, 0], ops.mean(frames[:, 1:], axis=1), variance / (m - 1)
        errors = {
            "single": held_out_error(fuse(frames[:, :1]), first, rest, variance),
            "fused": held_out_error(fuse(frames[:, 1:]), rest, first, plain),
            "plain": plain,
        }
        return {name: ops.mean(error, axis=(1, 2, 3)) for name, error in errors.items()}

    def test_step(self, data: Any) -> Logs:
        for name, error in self.errors(unpack(data)[0], self).items():
            self.averages[name].update_state(error)
        single, fused, plain = (self.averages[n].result() for n in ("single", "fused", "plain"))

        def psnr(error: Tensor) -> Tensor:
            return 10 * ops.log10(self.data_range**2 / ops.maximum(error, 1e-3 * plain))

        return {
            "loss": fused if self.fuse_rule == "mean-output" else (single + fused) / 2,
            "psnr": psnr(single),
            "fused_psnr": psnr(fused),
            "gain": psnr(fused) - psnr(plain),
        }

    def get_metrics_result(self) -> Logs:
        """Leave the logs as the steps returned them."""
        return {}
