"""Writes the zoo's recorded scores into MODEL_CARD.md: python -m tools.model_card."""

import re
from pathlib import Path

from opd_tf.zoo import registry
from opd_tf.zoo.card import Card

PAGE = Path(__file__).parents[1] / "MODEL_CARD.md"
HEADER = "| Model | Test | Score |\n|---|---|---|\n"


def updated(page: str) -> str:
    """The page, with its table of scores made anew from the cards."""
    rows = [HEADER]
    for name in registry.list_models():
        for label, value in Card.read(registry.find(name)).scores.items():
            test, unit = label.rsplit(", ", 1)
            score = f"{value:.0f}%" if unit == "%" else f"{value:.2f} {unit}"
            rows.append(f"| `{name}` | {test} | {score} |\n")
    return re.sub(re.escape(HEADER) + r"(\|.*\n)*", lambda _: "".join(rows), page)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text("utf-8")), "utf-8")
