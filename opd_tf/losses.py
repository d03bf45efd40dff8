"""The losses of one-pot denoising (Jin et al., BMVC 2022), as per-pixel means.

Unless stated, every argument has the shape `(batch, m, H, W, C)`. Sums over pairs of frames are
rewritten through frame means, so the cost grows with m and not with its square.
"""

from keras import ops

from opd_tf.networks.base import Tensor


def mean_squared_error(targets: Tensor, outputs: Tensor) -> Tensor:
    """The mean over all axes of the squared difference."""
    return ops.mean(ops.square(outputs - targets))


def mean_square_alienation(outputs: Tensor) -> Tensor:
    """L_MSA of Eq. 11: the sum of |y_j - y_k|^2 over pairs j < k, divided by m^2."""
    return mean_squared_error(ops.mean(outputs, axis=1, keepdims=True), outputs)


def mutual_error(frames: Tensor, outputs: Tensor) -> Tensor:
    """L_MSE of Eq. 11: the mean of |y_j - x_k|^2 over all pairs j != k."""
    m = ops.cast(ops.shape(frames)[1], frames.dtype)
    others = (ops.sum(frames, axis=1, keepdims=True) - frames) / (m - 1)
    spread_of_others = mean_square_alienation(frames) * m * (m - 2) / (m - 1) ** 2
    return mean_squared_error(others, outputs) + spread_of_others


def alienation_loss(frames: Tensor, outputs: Tensor, weight: float = 1.0) -> Tensor:
    """Eq. 10: `L_MSE - weight * L_MSA`.

    Args:
        frames: m >= 2 noisy frames of each scene.
        outputs: the network's output for each frame.
        weight: 1 is the loss as printed, which scores the mean of the m outputs.
            -1 adds the term, as the authors' code does.
    """
    frames, outputs = (ops.convert_to_tensor(x, "float32") for x in (frames, outputs))
    if len(frames.shape) != 5 or len(outputs.shape) != 5 or frames.shape[1] == 1:
        raise ValueError(
            "Frames and outputs must be (batch, m, H, W, C) with m >= 2. "
            f"Received: {frames.shape} and {outputs.shape}"
        )
    return mutual_error(frames, outputs) - weight * mean_square_alienation(outputs)


def pair_loss(
    own: Tensor, partner: Tensor, target: Tensor, score: Tensor, variance: Tensor = 0.0
) -> Tensor:
    """Eq. 4 of the recurring-patterns paper: the error of averaging with a single partner.

    Arguments broadcast, and hold sub-band coefficients. `variance` is that of a noisy target.
    """
    alone, other = (ops.square(x - target) - variance for x in (own, partner))
    return ops.mean((alone + ops.square(score) * other) / ops.square(1 + score))
