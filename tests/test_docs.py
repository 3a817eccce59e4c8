import doctest
import inspect
import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

import hedgerow
from hedgerow.cli import app

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("hedgerow ")]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") or commands(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch, hedgerow_command):
    """A page's commands run first, then its Python blocks, in one namespace."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    for arguments in commands(page):
        run = hedgerow_command(*arguments)
        assert run.status == 0, run.err
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, *sorted(ROOT.glob("docs/*/*.md"))], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_reference_lists_every_name_and_command():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    names = [*hedgerow.__all__, *get_command(app).commands]
    assert [name for name in names if f"`{name}`" not in reference] == []


def test_docstring_examples_run():
    modules = {inspect.getmodule(getattr(hedgerow, name)) for name in hedgerow.__all__}
    results = [doctest.testmod(module, verbose=False) for module in modules]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0
