"""The paper's four ablations, as one figure."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tools.one_pot.runs import CURVE_POINTS, STEPS

STRATEGIES = {
    "noise2clean": "Noise2Clean",
    "noise2noise": "Noise2Noise",
    "random-coupling": "random coupling",
    "alienation": "alienation loss",
    "subset": "subset coupling",
}
LEVELS = {"gaussian": (5, 25, 45), "poisson": (10, 30, 50)}
SWAPS, COUNTS, SEEDS = (0.0, 0.25, 0.5, 0.75, 1.0), (2, 4, 8, 16), (0, 1, 2)

Run = Callable[..., dict[str, Any]]


def _against_pairs(axes: Axes, xs: Sequence[int], score: Callable[[str, int], float]) -> None:
    for name, label in STRATEGIES.items():
        axes.plot(xs, [score(name, x) - score("noise2noise", x) for x in xs], "o-", label=label)
    axes.set(xticks=xs, ylabel="dB above Noise2Noise")


def _swaps(axes: Axes, run: Run) -> None:
    found = np.array(
        [[run("noise2noise", m=2, swap=p, seed=seed)["Kodak"] for p in SWAPS] for seed in SEEDS]
    )
    both = np.array([run("bidirectional", m=2, seed=seed)["Kodak"] for seed in SEEDS])
    gains = found - found[:, :1]
    axes.errorbar(SWAPS, gains.mean(0), gains.std(0, ddof=1), fmt="o-", color="C1", capsize=3)
    both_ways = axes.axhline(np.mean(both - found[:, 0]), color="0.4", linestyle=":")
    axes.legend([both_ways], ["both ways at every step"], loc="center")
    axes.set(title="Swapping a pair of frames", xlabel="probability", ylabel="dB above no swap")


def draw(run: Run) -> Figure:
    """All panels score the Kodak crops, from one frame unless their title says otherwise."""
    figure = Figure((12, 7), layout="constrained")
    swaps, curves, counts, gaussian, poisson, fused = figure.subplots(2, 3).ravel()
    _swaps(swaps, run)
    steps = STEPS // CURVE_POINTS * np.arange(1, CURVE_POINTS + 1)
    for name in STRATEGIES:
        curves.plot(steps, np.mean([run(name, seed=seed)["curve"] for seed in SEEDS], axis=0))
    curves.set(title="Convergence", xlabel="step", ylabel="PSNR, dB")
    for axes, key, title in ((counts, "Kodak", "one frame"), (fused, "fused", "fusing eight")):
        axes.set(title=f"Frames to train on: {title}", xlabel="frames of each scene")
        _against_pairs(axes, COUNTS, lambda name, m, key=key: run(name, m=m)[key])  # type: ignore[misc]
    _against_pairs(gaussian, LEVELS["gaussian"], lambda name, x: run(name, level=x)["Kodak"])
    _against_pairs(poisson, LEVELS["poisson"], lambda name, x: run(name, "poisson", x)["Kodak"])
    gaussian.set(title="Gaussian noise", xlabel="sigma")
    poisson.set(title="Poisson noise", xlabel="lambda")
    for axes in (counts, gaussian, poisson):
        axes.set_yscale("symlog", linthresh=0.5, linscale=2)
        axes.set_yticks([-8, -4, -2, -1, -0.5, -0.25, 0, 0.25, 0.5])
        axes.yaxis.set_major_formatter("{x:g}")
    for axes in figure.axes:
        axes.grid(color="0.92")
    figure.legend(*fused.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure
