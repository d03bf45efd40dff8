"""Registration of OCT B-scans: one sideways shift, and a smooth axial shift for each A-scan."""

import numpy as np
from scipy import fft

from opd_tf.arrays import Array, blur, robust_std
from opd_tf.frames.transforms import AScanShift

STRIP = 24
SIDEWAYS_REACH = 64
SIGNIFICANT = 4.5
LARGEST_STEP = 3
STIFFNESS = 8.0


def _bands(image: Array) -> Array:
    """The layers of a scan, with no column offsets: those are fixed on the sensor."""
    smooth = blur(image, 1.2)
    bands = smooth - blur(smooth, 6)
    bands -= bands.mean(axis=0)
    limit = 5 * max(robust_std(bands[::3, ::3]), 0.2 * float(bands.std()), 1e-9)
    return bands.clip(-limit, limit) / limit


def _best_path(scores: Array) -> Array:
    """For `(strips, shifts)` scores, the gradually changing shifts with the highest total."""
    count = scores.shape[1]
    moves = np.arange(-LARGEST_STEP, LARGEST_STEP + 1)
    sources = (np.arange(count)[:, None] + moves).clip(0, count - 1)
    toll = 0.01 * scores.max(axis=1).mean() * np.abs(moves)
    total, came_from = scores[0], []
    for row in scores[1:]:
        options = total[sources] - toll
        came_from.append(sources[np.arange(count), options.argmax(axis=1)])
        total = row + options.max(axis=1)
    path = [int(total.argmax())]
    for step in reversed(came_from):
        path.append(int(step[path[-1]]))
    return np.array(path[::-1])


class AScanAligner:
    """Finds how grey B-scans have moved against a reference."""

    def __init__(self, reference: Array) -> None:
        self.height, self.width = reference.shape
        self.reach = self.height // 3
        self.length = fft.next_fast_len(self.height + self.reach, real=True)
        self.starts = np.arange(0, self.width - STRIP // 2, STRIP)
        self.smooth = blur(reference, 2)
        self.spectra = self._spectra(reference).conj()

    def _spectra(self, image: Array) -> Array:
        """Each A-scan's spectrum, up to the frequency that the blur leaves."""
        return fft.rfft(_bands(image).T, self.length)[:, : self.length // 4 + 1].copy()

    def _correlations(self, spectra: Array, sideways: int) -> Array:
        """`(strips, axial shifts)` correlations at one sideways shift."""
        products = np.zeros_like(spectra)
        first, last = max(0, -sideways), self.width - max(0, sideways)
        products[first:last] = (
            self.spectra[first:last] * spectra[first + sideways : last + sideways]
        )
        lags = fft.irfft(np.add.reduceat(products, self.starts), self.length)
        return np.roll(lags, self.reach, axis=1)[:, : 2 * self.reach + 1]

    def _sideways(self, spectra: Array) -> int:
        """Layers match at any sideways shift, so vessels and texture decide: a narrow peak."""
        reach = min(SIDEWAYS_REACH, self.width // 4)
        shifts = np.arange(-reach, reach + 1)
        # Every shift is scored on the same strips: those that stay inside the scan.
        inner = (self.starts >= reach) & (self.starts + STRIP <= self.width - reach)
        totals = np.array([self._correlations(spectra, s)[inner].max(axis=1).sum() for s in shifts])
        noise = robust_std(totals[4:] - 2 * totals[2:-2] + totals[:-4]) / 2
        best = int(totals.argmax())
        # The further the shift, the more rivals it has beaten by chance.
        doubt = noise * min(7, 1 + abs(shifts[best]) / 2)
        return int(shifts[best]) if totals[best] > totals[reach] + doubt else 0

    def align(self, image: Array) -> AScanShift | None:
        """The scan's move, or None if nothing in it matches the reference."""
        spectra = self._spectra(image)
        sideways = self._sideways(spectra)
        scores = self._correlations(spectra, sideways)
        path, strips = _best_path(scores), np.arange(len(scores))
        peaks = scores[strips, path]
        if not peaks.mean() > SIGNIFICANT * robust_std(scores):
            return None
        before, after = (scores[strips, (path + d).clip(0, 2 * self.reach)] for d in (-1, 1))
        curvature = np.maximum(2 * peaks - before - after, 1e-9)
        depths = path - self.reach + ((after - before) / (2 * curvature)).clip(-0.5, 0.5)

        # A smoothing spline, in which a strip counts by the sharpness of its peak.
        weights, bending = (
            curvature / curvature.mean() + 1e-6,
            np.diff(np.eye(len(path)), 2, axis=0),
        )
        depths = np.linalg.solve(
            np.diag(weights) + STIFFNESS * bending.T @ bending, weights * depths
        )
        axial = np.interp(np.arange(self.width), self.starts + STRIP / 2, depths)
        if np.std(axial) < 0.3:
            axial[:] = np.median(axial)
        move = AScanShift(sideways, axial.round().astype(int))
        # The bands leave out broad shading, which a false move would spoil.
        smooth = blur(image, 2)
        moved = move.apply(smooth[..., None])[..., 0] - self.smooth
        still = (smooth - self.smooth)[~np.isnan(moved)]
        better = still.size and np.nanmean(moved**2) <= 1.02 * np.mean(still**2)
        return move if better else AScanShift(0, 0 * move.axial)
