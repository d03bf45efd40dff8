"""The fine step of registration: robust Gauss-Newton, with an estimate of its own uncertainty."""

from dataclasses import dataclass

import cv2
import numpy as np

from opd_tf.arrays import Array, blur, box, shrink
from opd_tf.frames.features import sample
from opd_tf.frames.transforms import warp

ITERATIONS = 12
CONVERGED = 0.01
AFFINE_EVIDENCE = 30.0
MARGIN = 3


@dataclass(frozen=True)
class Fit:
    """A move, and the standard deviations of its shift in x and y."""

    matrix: Array
    uncertainty: Array


def _with_gradients(detail: Array) -> Array:
    """Channels: the smoothed image, its two derivatives, and 1 away from the border."""
    smooth, inside = blur(detail, 1.0), np.zeros_like(detail)
    inside[MARGIN:-MARGIN, MARGIN:-MARGIN] = 1
    slopes = [cv2.Sobel(smooth, cv2.CV_32F, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0)]
    return cv2.merge([smooth, *slopes, inside])


class Refiner:
    """Refines a move between a detail image and others of its size."""

    def __init__(self, reference: Array) -> None:
        height, width = reference.shape
        self.stride = 2 if min(height, width) >= 128 else 1
        self.points = _with_gradients(reference)[:: self.stride, :: self.stride].copy()
        self.centre = np.array([(width - 1) / 2, (height - 1) / 2])
        self.radius = max(height, width) / 2
        y, x = np.mgrid[: height : self.stride, : width : self.stride].astype(np.float32)
        self.x, self.y = (
            (v - float(c)) / self.radius for v, c in zip((x, y), self.centre, strict=True)
        )
        self.jacobian = self._jacobian(self.points[..., 1], self.points[..., 2], 6)
        self.slack = 0.1 * box(self.points[..., 1] ** 2 + self.points[..., 2] ** 2, 5)

    def _jacobian(self, dx: Array, dy: Array, count: int) -> Array:
        linear = [d * v for d in (dx, dy) for v in (self.x, self.y)] if count > 2 else []
        return np.stack([dx, dy, *linear])

    def fit(self, detail: Array, matrix: Array, affine: bool) -> Fit:
        """Fit a shift. With `affine`, free the other four terms if the images call for them."""
        image = _with_gradients(detail)
        bent = not np.array_equal(matrix[:2, :2], np.eye(2))
        fit = self._descend(image, matrix, 6 if bent else 2)
        if affine and not bent:
            step, covariance = self._newton(image, fit.matrix, 6)
            if step[2:] @ np.linalg.pinv(covariance[2:, 2:]) @ step[2:] > AFFINE_EVIDENCE:
                fit = self._descend(image, fit.matrix, 6)
        return fit

    def _descend(self, image: Array, matrix: Array, count: int) -> Fit:
        for _ in range(ITERATIONS):
            step, covariance = self._newton(image, matrix, count)
            size = float(np.abs(step).max())
            step = np.pad(step, (0, 6 - count)) / max(1, size)
            update, linear = np.eye(3), step[2:].reshape(2, 2) / self.radius
            update[:2, :2] += linear
            update[:2, 2] = step[:2] - linear @ self.centre
            matrix, uncertainty = matrix @ update, np.sqrt(np.diag(covariance)[:2])
            if size < max(CONVERGED, 0.3 * uncertainty.min()):
                break
        return Fit(matrix, uncertainty)

    def _newton(self, image: Array, matrix: Array, count: int) -> tuple[Array, Array]:
        """One step for the first `count` terms, and its covariance."""
        grid = matrix @ np.diag([self.stride, self.stride, 1])
        moved = warp(image, grid, self.points.shape, cv2.INTER_LINEAR, cv2.BORDER_CONSTANT)
        inside = (moved[..., 3] > 0.99) * self.points[..., 3]
        residual = (self.points[..., 0] - moved[..., 0]) * inside
        misfit = box(residual**2, 5)
        usual = float(np.median(sample(misfit)[sample(inside) > 0])) if sample(inside).any() else 0
        weight = inside / (1 + (misfit / (3 * usual + self.slack + 1e-12)) ** 2)
        weighted = self.jacobian[:count] * weight
        (a, b), (c, d) = matrix[:2, :2].tolist()
        dx, dy = moved[..., 1], moved[..., 2]
        theirs = self._jacobian(a * dx + c * dy, b * dx + d * dy, count)

        # The two frames' noise is independent, so the product of their gradients holds only
        # the scene's. A little of the reference's own keeps the matrix invertible.
        theirs += 0.03 * self.jacobian[:count]
        hessian = (weighted.reshape(count, -1) @ theirs.reshape(count, -1).T).astype(float)
        values, vectors = np.linalg.eigh(hessian + hessian.T)
        if values[0] <= 1e-9:
            return np.zeros(count), np.eye(count) * 1e6
        inverse = 2 * (vectors / values) @ vectors.T

        # Blocks of pixels count as the independent samples: smoothing ties neighbours together.
        block = 8 // self.stride
        scores = np.stack([shrink(term * residual, block).ravel() * block**2 for term in weighted])
        return inverse @ scores.sum(axis=1), inverse @ (scores @ scores.T) @ inverse
