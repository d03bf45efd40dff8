"""The Muon optimiser, for convolution kernels too."""

from typing import Any

import keras
from keras import ops

from opd_tf.networks.base import Tensor

BIAS_GAIN = 4
"""A bias must move by whole units, where a kernel's weights move by hundredths."""


def _orthogonalise(matrix: Tensor, dtype: str) -> Tensor:
    """Bring every singular value of a tall matrix near 1, by five Newton-Schulz steps."""
    # A fading gradient's squares underflow, so it is scaled up before its norm is taken.
    matrix = matrix / (ops.max(ops.abs(matrix)) + 1e-30)
    x = ops.cast(matrix / (ops.sqrt(ops.sum(ops.square(matrix))) + 1e-7), dtype)
    identity = ops.eye(x.shape[1], dtype=dtype)
    for _ in range(5):
        gram = ops.transpose(x) @ x
        x = x @ (3.4445 * identity - 4.7750 * gram + 2.0315 * gram @ gram)
    return ops.cast(x, "float32")


class Muon(keras.optimizers.Optimizer):
    """Momentum whose update is made orthogonal (Jordan et al., 2024).

    `keras.optimizers.Muon` hands every variable that is not 2-D to AdamW. This one treats a
    kernel as a matrix with a column for each output channel. Updates have an RMS of 0.2 times
    the learning rate, whatever the units of the loss.
    """

    def __init__(
        self,
        learning_rate: float = 3e-3,
        momentum: float = 0.9,
        matrix_dtype: str = "float32",
        **settings: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **settings)
        self.momentum, self.matrix_dtype = momentum, matrix_dtype

    def build(self, variables: Any) -> None:
        if not self.built:
            super().build(variables)
            self.velocities = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        velocity = self.velocities[self._get_variable_index(variable)]
        updated = self.momentum * velocity + gradient
        self.assign(velocity, updated)
        matrix = ops.reshape(gradient + self.momentum * updated, (-1, variable.shape[-1]))
        if matrix.shape[0] >= matrix.shape[1]:
            step = _orthogonalise(matrix, self.matrix_dtype)
        else:
            step = ops.transpose(_orthogonalise(ops.transpose(matrix), self.matrix_dtype))
        size = 0.2 * max(matrix.shape) ** 0.5 * learning_rate
        size *= BIAS_GAIN if len(variable.shape) == 1 else 1
        self.assign_sub(variable, size * ops.reshape(step, variable.shape))

    def get_config(self) -> dict[str, Any]:
        own = {"momentum": self.momentum, "matrix_dtype": self.matrix_dtype}
        return {**super().get_config(), **own}
