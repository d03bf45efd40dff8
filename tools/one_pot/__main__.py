"""Prints the one-pot paper's tables, and draws its ablations. Run it again to resume."""

import argparse
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tools.one_pot import classical, plots, runs
from tools.one_pot.plots import SEEDS, STRATEGIES

# Each noise's level, its number of frames, and its table's columns.
PHOTOS = ("BSD300", "Kodak", "Set14", "fused", "ms")
NOISES = {
    "gaussian": (25, 8, PHOTOS),
    "poisson": (30, 8, PHOTOS),
    "oct": (0, 5, ("OCT", "fused", "kept", "ms")),
}


def _row(label: str, results: Sequence[dict[str, Any]], columns: Sequence[str]) -> str:
    def cell(name: str) -> str:
        values = [result[name] for result in results if name in result]
        spread = f" ± {np.std(values, ddof=1):.2f}" if len(values) > 1 else ""
        return f"{np.mean(values):.2f}{spread}" if values else ""

    return f"| {' | '.join([label, *map(cell, columns)])} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.one_pot", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="see docs/benchmarks.md")
    parser.add_argument("--out", type=Path, required=True, help="a folder for results and the plot")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)

    def kept(compute: Callable[..., dict[str, Any]], *settings: object) -> dict[str, Any]:
        path = args.out / f"{' '.join(map(str, settings))}.json"
        if not path.exists():
            path.write_text(json.dumps(compute(args.data, *settings)))
        return dict(json.loads(path.read_text()))

    def run(
        strategy: str,
        noise: str = "gaussian",
        level: int = 25,
        m: int = 8,
        swap: float = 0.0,
        seed: int = 0,
    ) -> dict[str, Any]:
        return kept(runs.train, noise, level, m, strategy, swap, seed)

    for noise, (level, m, columns) in NOISES.items():
        print(f"\n| {' | '.join([noise, *columns])} |\n{'|---' * (len(columns) + 1)}|")
        for method in classical.METHODS:
            if method != "BM3D" or "PEER_PYTHON" in os.environ:
                print(_row(method, [kept(classical.classical, noise, level, method)], columns))
        for strategy, label in STRATEGIES.items():
            results = [run(strategy, noise, level, m, seed=seed) for seed in SEEDS]
            print(_row(label, results, columns), flush=True)
    plots.draw(run).savefig(args.out / "one-pot.png", dpi=90)


main()
