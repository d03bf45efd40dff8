"""What every architecture shares: any size in, grey or RGB, the same shape out."""

from typing import Any, ClassVar

import keras
from keras import ops

Tensor = Any


def mirror(image: Tensor, before: int, after: int | tuple[Tensor, Tensor]) -> Tensor:
    """Extend `(batch, H, W, C)` by its reflection. Unlike padding, this suits any size."""
    for axis, extra in zip((1, 2), (after,) * 2 if isinstance(after, int) else after, strict=True):
        size = ops.shape(image)[axis]
        # An axis and its reflection repeat with a period of twice its size.
        index = (ops.arange(before + size + extra) + (2 * size - 1) * before) % (2 * size)
        image = ops.take(image, ops.minimum(index, 2 * size - 1 - index), axis=axis)
    return image


class Network(keras.Model):
    """An image-to-image network on `(batch, H, W, 1 or 3)` tensors of any size.

    Subclasses implement `denoise_rgb`. Grey goes through as three equal channels.
    """

    multiple: int
    """The total stride. Tiles must start at multiples of it."""
    margin: int
    """How many pixels of context a tile needs on each side."""
    least: int = 1
    """The smallest side that `denoise_rgb` takes."""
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
        result = self.denoise_rgb(self.extended(image), training)[:, :height, :width]
        return ops.mean(result, axis=-1, keepdims=True) if channels == 1 else result

    def denoise_rgb(self, image: Tensor, training: bool) -> Tensor:
        """Denoise three channels whose height and width are multiples of the stride."""
        raise NotImplementedError

    def extended(self, image: Tensor, multiple: int = 0, least: int = 0) -> Tensor:
        """Three channels, mirrored at the bottom and right to a size that `denoise_rgb` takes."""
        multiple, least = multiple or self.multiple, least or self.least

        def extra(size: Tensor) -> Tensor:
            enough = (max if isinstance(size, int) else ops.maximum)(size, least)
            return (enough + multiple - 1) // multiple * multiple - size

        _, height, width, channels = ops.shape(image)
        rgb = ops.repeat(image, 3, axis=-1) if channels == 1 else image
        return mirror(rgb, 0, (extra(height), extra(width)))
