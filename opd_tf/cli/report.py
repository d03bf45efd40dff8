"""The self-contained HTML page of `denoise --report`."""

import base64
import html
import io
from dataclasses import dataclass
from pathlib import Path
from string import Template

import numpy as np
from PIL import Image

from opd_tf.arrays import Array
from opd_tf.frames.consensus import zeroed
from opd_tf.frames.missing import filled, measured
from opd_tf.frames.noise import centre
from opd_tf.inference.fusion import Fusion

# A larger image is cropped, since reducing it would hide the noise.
LARGEST_SIDE = 2048
PLOT = (640, 180)


@dataclass(frozen=True)
class Example:
    """An `(H, W, C)` input frame and its result."""

    before: Array
    after: Array
    rgb: bool
    fusion: Fusion | None


def _picture(image: Array, low: float, high: float) -> str:
    """A data URL of the image, from black at `low` to white at `high`."""
    scaled = (zeroed(image.astype(np.float64) - low) / ((high - low) or 1)).clip(0, 1)
    pixels, file = np.rint(255 * scaled).astype(np.uint8), io.BytesIO()
    Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).save(
        file, "PNG", compress_level=3
    )
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def _plot(shifts: Array) -> str:
    reach, (width, height) = max(1.0, float(np.abs(shifts).max())), PLOT
    x = np.linspace(60, width - 10, len(shifts))
    marks = []
    for value in (-reach, 0, reach):
        y = height / 2 - 0.42 * height * value / reach
        marks.append(
            f'<path class="grid" d="M60 {y:.0f}H{width}"/>'
            f'<text y="{y + 4:.0f}">{value:.1f} px</text>'
        )
    for name, values in zip(("dx", "dy"), shifts.T, strict=True):
        ys = height / 2 - 0.42 * height * values / reach
        points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, ys, strict=True))
        marks.append(f'<polyline class="{name}" points="{points}"/>')
    return (
        f'<svg viewBox="0 0 {width} {height}" role="img" aria-label="Shifts">{"".join(marks)}</svg>'
    )


def _template(name: str) -> Template:
    return Template(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def _evidence(fusion: Fusion) -> str:
    moves = fusion.registration.transforms
    rows = (
        f"<tr><td>{index}<td>{move.shift[0]:.2f}<td>{move.shift[1]:.2f}<td>{move.rotation:.2f}<td>{share:.2%}"
        for index, (move, share) in enumerate(zip(moves, fusion.rejected_shares, strict=True))
    )
    return _template("report_fusion.html").substitute(
        gain=f"{fusion.gain:.1f}",
        mean_error=f"{fusion.mean_error**0.5:.3g}",
        error=f"{fusion.error**0.5:.3g}",
        rejected=_picture(centre(fusion.rejected > 0, LARGEST_SIDE)[..., None], 0, 1),
        plot=_plot(np.array([move.shift for move in moves])),
        rows="\n".join(rows),
    )


def render(name: str, summary: str, example: Example) -> str:
    """The page. Of several stains it shows the first, and of a huge image the middle."""
    fusion, shown = example.fusion, slice(0, 3 if example.rgb else 1)
    before, after, given = (
        measured(centre(image, LARGEST_SIDE)[..., shown])
        for image in (example.before, example.after, fusion.mean if fusion else example.before)
    )
    low, high = np.quantile(filled(after), (0.001, 0.999)).tolist()
    residual = given - after
    reach = 3 * float(zeroed(residual).std(dtype=np.float64)) or 1.0
    notes = {
        "Only the first channel is shown.": after.shape[2] < example.after.shape[2],
        "Only the middle of the image is shown.": after.shape[:2] != example.after.shape[:2],
    }
    return _template("report.html").substitute(
        name=html.escape(name),
        summary=html.escape(summary),
        before=_picture(before, low, high),
        after=_picture(after, low, high),
        scale=" ".join([f"Black is {low:.4g} and white is {high:.4g}.", *filter(notes.get, notes)]),
        residual=_picture(residual, -reach, reach),
        source="aligned mean" if fusion else "input",
        reach=f"{reach:.3g}",
        evidence=_evidence(fusion) if fusion else "",
    )
