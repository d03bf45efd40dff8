"""Runs the checks, and prints each figure beside its target."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from opd_tf.zoo import registry
from opd_tf.zoo.card import Card
from tools.benchmark import (
    architectures,
    bursts,
    exports,
    oct_scans,
    patterns,
    patterns_study,
    peers,
    photos,
    real,
    resources,
    scanners,
    search,
    speed,
    training,
)
from tools.benchmark.common import Check, Figures

COMPACT: dict[str, Callable[..., Figures]] = {
    "gaussian": photos.compact_gaussian,
    "poisson": photos.poisson,
    "oct": oct_scans.scores,
}
CHECKS: dict[str, Check] = {
    "gaussian": photos.gaussian,
    "poisson": photos.poisson,
    "counts": photos.counts,
    "one-minute": photos.one_minute,
    "oct": oct_scans.scores,
    "oct-scanners": scanners.scanners,
    "general": real.general,
    **{
        f"{noise}-{way}": partial(check, name=f"{noise}-{way}")
        for noise, check in COMPACT.items()
        for way in ("rc", "al")
    },
    "patterns": patterns.scores,
    "patterns-windows": patterns_study.windows,
    "patterns-ablations": patterns_study.ablations,
    "patterns-paper": patterns_study.paper_size,
    "patterns-moving": patterns.moving,
    "patterns-memory": patterns.memory,
    "m13": real.m13,
    "calcium": real.calcium,
    "motion": bursts.motion,
    "never-worse": bursts.never_worse,
    "estimate": bursts.estimate,
    "long-stack": resources.long_stack,
    "large-image": resources.large_image,
    "speed": speed.sizes,
    "speed-models": speed.models,
    "search-ranking": search.ranking,
    "search": search.ten_minutes,
    "exports": exports.exports,
    "start-up": resources.start_up,
    "architectures": architectures.architectures,
    "bm3d": peers.bm3d,
    "careamics": training.careamics,
    "throughput": training.throughput,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark", description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of {', '.join(CHECKS)} (default: all)")
    parser.add_argument("--data", type=Path, required=True, help="see docs/benchmarks.md")
    parser.add_argument("--record", action="store_true", help="write models' scores to their cards")
    args = parser.parse_args()
    if unknown := set(args.checks) - set(CHECKS):
        parser.error(f"unknown checks: {', '.join(sorted(unknown))}")
    for name in args.checks or CHECKS:
        scores = {}
        for label, value, target in CHECKS[name](args.data):
            scores[label] = round(float(value), 3)
            print(
                f"{name}: {label}: {value:.4g}" + f" (target: {target})" * bool(target), flush=True
            )
        if args.record and name in registry.list_models():
            folder = registry.find(name)
            replace(Card.read(folder), scores=scores).write(folder)


main()
