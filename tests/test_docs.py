import re
import runpy
from pathlib import Path

import pytest

from support.local_methods import train_class

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub names a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme, *pages = PAGES
    assert [page for page in pages if f"({page.relative_to(ROOT)}" not in prose(readme)] == []


def test_the_reference_is_current():
    for page, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert page.read_text() == text, "Run: python docs/generate.py"


def test_the_manuals_subclass_of_a_built_in_method_adds_its_loss(quickstart_data):
    [code] = re.findall(
        r"```python\n(from dab.*?)```", (ROOT / "docs/own-method.md").read_text(), re.S
    )
    exec(code, names := {})
    assert "loss/entropy" in train_class(names["ConfidentDANN"], quickstart_data).history[-1].losses
