"""What every architecture shares: any size in, grey or RGB, the same shape out."""

from typing import Any, ClassVar

import keras
from keras import ops

Tensor = Any


class Network(keras.Model):
    """An image-to-image network on `(batch, H, W, 1 or 3)` tensors of any size.

    Subclasses implement `denoise_rgb`. Grey goes through as three equal channels.
    """

    multiple: ClassVar[int]
    """The total stride. Tiles must start at multiples of it."""
    margin: ClassVar[int]
    """How many pixels of context a tile needs on each side."""
    unit_free: ClassVar[bool]
    """Whether `f(a * x + b) == a * f(x) + b` for every gain `a > 0` and offset `b`."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(dtype="float32")
        self._settings = tuple(settings.items())

    def get_config(self) -> dict[str, Any]:
        return dict(self._settings)

    def build(self, input_shape: Any = None) -> None:
        """Do nothing: the weights exist from the start."""

    def call(self, image: Tensor, training: bool = False) -> Tensor:
        _, height, width, channels = ops.shape(image)
        rgb = ops.repeat(image, 3, axis=-1) if channels == 1 else image
        for axis, size in ((1, height), (2, width)):
            rgb = ops.take(rgb, self._mirrored(size), axis=axis)
        result = self.denoise_rgb(rgb, training)[:, :height, :width]
        return ops.mean(result, axis=-1, keepdims=True) if channels == 1 else result

    def denoise_rgb(self, image: Tensor, training: bool) -> Tensor:
        """Denoise three channels whose height and width are multiples of the stride."""
        raise NotImplementedError

    def _mirrored(self, size: Tensor) -> Tensor:
        """Indices that extend an axis to a multiple of the stride, mirrored at its end."""
        index = ops.arange((size + self.multiple - 1) // self.multiple * self.multiple)
        return ops.maximum(ops.minimum(index, 2 * size - 1 - index), 0)
