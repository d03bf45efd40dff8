import re
from pathlib import Path

import pytest

from opd_tf.training import Recipe
from tests.helpers import psnr
from tools import model_card, reference

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def run_example(page):
    text, names = (ROOT / f"docs/{page}.md").read_text("utf-8"), {}
    (code,) = re.findall(r"```python\n(.*?)```", text, re.S)
    exec(code, names)
    return names


@pytest.mark.parametrize("page", ["denoising", "training", "patterns"])
def test_the_python_example_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example(page)
    assert list(tmp_path.glob("*/card.json"))


@pytest.mark.parametrize("page", ["oct", "microscopy", "astronomy"])
def test_a_guides_example_beats_the_plain_mean(page):
    names = run_example(page)
    clean, mean = names["clean"], names["frames"].mean(axis=0)
    assert psnr(clean, names["fused"]) > psnr(clean, mean) + 1


def test_the_model_card_shows_the_recorded_scores():
    page = model_card.PAGE.read_text("utf-8")
    assert model_card.HEADER in page
    assert model_card.updated(page) == page


def test_the_reference_follows_the_code():
    assert reference.PAGE.read_text("utf-8") == reference.page()
    assert "| None |" not in reference.page()


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_every_recipe_setting_is_described():
    text = (ROOT / "docs/training.md").read_text("utf-8")
    assert [name for name in Recipe.model_fields if f"`{name}`" not in text] == []
