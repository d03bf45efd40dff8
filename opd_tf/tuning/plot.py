"""A picture of a search."""

from collections.abc import Callable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

from opd_tf.tuning.results import Search, Trial

PANELS: dict[str, Callable[[Trial], Any]] = {
    "seconds of training": lambda trial: trial.minutes and 60 * trial.minutes,
    "learning rate": lambda trial: trial.values["learning_rate"],
    "batch": lambda trial: trial.values["batch"],
    "multiply-adds a pixel": lambda trial: trial.cost,
}
TITLES = {"fuse": ("a fusion", "plain mean"), "single": ("one frame", "noisy frame")}


def draw(search: Search) -> Figure:
    """Each trial's estimated PSNR against its length, learning rate, batch and cost."""
    every = [*search.trials, *([search.final] if search.final else [])]
    scored = [trial for trial in every if trial.psnr is not None]
    figure = Figure((12, 4.4), layout="constrained")
    panels = figure.subplots(1, len(PANELS), sharey=True)
    for axes, (label, place) in zip(panels, PANELS.items(), strict=True):
        _panel(axes, search, scored, place)
        axes.set(xlabel=label, xscale="log")
        spread = max(map(place, scored)) / min(map(place, scored))
        ticks = (1, 2, 5) if spread < 40 else (1,)
        axes.xaxis.set_major_locator(LogLocator(2) if label == "batch" else LogLocator(10, ticks))
        axes.xaxis.set_major_formatter(EngFormatter(sep="") if "pixel" in label else "{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    panels[0].set_ylabel("estimated PSNR, dB")
    lost = len(every) - len(scored)
    figure.suptitle(
        f"PSNR of {TITLES[search.use][0]}, estimated from held-out frames"
        + f" ({lost} of {len(every)} runs broke off, and are not shown)" * bool(lost)
    )
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    return figure


def _panel(axes: Axes, search: Search, scored: list[Trial], place: Callable[[Trial], Any]) -> None:
    def mark(trials: list[Trial], label: str, **style: Any) -> None:
        if trials:
            points: Any = ([place(trial) for trial in trials], [trial.psnr for trial in trials])
            axes.plot(*points, linestyle="", label=label, **style)

    for number, name in enumerate(sorted({trial.values["strategy"] for trial in scored})):
        sound = [t for t in scored if t.values["strategy"] == name and not t.fault]
        mark(sound, name, color=f"C{number}", marker="osD^"[number % 4], alpha=0.75)
    mark([trial for trial in scored if trial.fault], "cannot win", color="0.4", marker="x")
    mark([search.winner], "winner", color="black", marker="o", markersize=14, fillstyle="none")
    axes.axhline(search.plain, color="0.4", linestyle=":", label=TITLES[search.use][1])
    axes.grid(color="0.92")
