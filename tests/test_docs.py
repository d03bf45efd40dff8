import re
from pathlib import Path

import pytest

from opd_tf.training import Recipe

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


@pytest.mark.parametrize("page", ["denoising", "training"])
def test_the_python_example_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(
        r"```python\n(.*?)```", (ROOT / f"docs/{page}.md").read_text("utf-8"), re.S
    )
    exec(code, {})
    assert list(tmp_path.glob("*/card.json"))


def test_links_lead_to_files():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


def test_every_recipe_setting_is_described():
    text = (ROOT / "docs/training.md").read_text("utf-8")
    assert [name for name in Recipe.model_fields if f"`{name}`" not in text] == []
