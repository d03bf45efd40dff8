"""Writes docs/reference.md from the parser and the docstrings: python -m tools.reference."""

import argparse
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import opd_tf
from opd_tf.cli.main import parser
from opd_tf.export import export
from opd_tf.inference.fusion import Fusion

PAGE = Path(__file__).parents[1] / "docs/reference.md"
INTRO = """# Reference

`python -m tools.reference` writes this page from the code. Strategies and the settings of a recipe
are under [training](training.md), and the search's classes under [search](search.md).

## The command

Every command takes `-q`, which prints only warnings and errors. The exit status is 0, 1 for input
that cannot be used, 2 for a wrong option, or 130 when interrupted.
"""
METHODS = ("denoise", "fuse", "fusion", "window", "register", "network", "save", "export")


def _option(action: argparse.Action) -> str:
    names = action.metavar or action.dest.upper()
    value = names if isinstance(names, str) else " ".join(names)
    if action.choices:
        value = r"\|".join(action.choices)
    value = {"+": f"{value}...", "?": f"[{value}]"}.get(str(action.nargs), value)
    shown = [*action.option_strings[:1], *[value] * (action.nargs != 0)]
    return f"| `{' '.join(shown)}` | {action.help} |"


def _commands() -> Iterator[str]:
    (commands,) = (a for a in parser()._actions if isinstance(a, argparse._SubParsersAction))
    shown: set[str] = set()
    for name, command in commands.choices.items():
        yield f"### opd-tf {name}\n\n{command.description}\n"
        actions = [a for a in command._actions if a.dest not in ("help", "quiet")]
        rows = {_option(a): (a.option_strings or [str(a.metavar)])[0] for a in actions}
        if new := [row for row in rows if row not in shown]:
            yield "\n".join(["| Argument | Meaning |", "|---|---|", *new, ""])
        if known := [rows[row] for row in rows if row in shown]:
            yield f"As above: `{'`, `'.join(known)}`.\n"
        shown.update(rows)


def _call(name: str, function: Callable[..., Any]) -> str:
    """The signature without types, `self` and the progress bar."""
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "progress")
    ]
    return f"{name}{inspect.Signature(parameters)}"


def _entry(name: str, thing: Any) -> str:
    text = (inspect.getdoc(thing) or "").partition("\n\nExample:")[0]
    summary, _, rest = text.partition("\n\n")
    title = _call(name, thing) if inspect.isfunction(thing) else name
    return f"### `{title}`\n\n{summary}\n" + f"\n```text\n{rest}\n```\n" * bool(rest)


def page() -> str:
    """The whole reference."""
    entries = {
        "opd_tf.load": opd_tf.load,
        "opd_tf.list_models": opd_tf.list_models,
        "opd_tf.Model": opd_tf.Model,
        **{f"model.{name}": getattr(opd_tf.Model, name) for name in METHODS},
        "Fusion": Fusion,
        "opd_tf.export.export": export,
        "opd_tf.estimate_psnr": opd_tf.estimate_psnr,
        **{f"opd_tf.metrics.{n}": getattr(opd_tf.metrics, n) for n in ("psnr", "ssim", "rmse")},
        "opd_tf.train": opd_tf.train,
        "opd_tf.training.load_checkpoint": opd_tf.training.load_checkpoint,
        "opd_tf.training.datasets": opd_tf.training.datasets,
        "opd_tf.losses.alienation_loss": opd_tf.losses.alienation_loss,
        "opd_tf.tune": opd_tf.tune,
        "opd_tf.InputError": opd_tf.InputError,
        "opd_tf.NotOneScene": opd_tf.NotOneScene,
    }
    return "\n".join([INTRO, *_commands(), "## Python\n", *(_entry(*e) for e in entries.items())])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
