"""The Python examples in the README and the docs run, in order, page by page."""

import re

import pytest

from support import ROOT

PAGES = {
    path.name: re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL)
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
}


@pytest.mark.parametrize("page", [page for page, blocks in PAGES.items() if blocks])
def test_python_examples_run_and_print(page, capsys):
    exec(compile("\n".join(PAGES[page]), page, "exec"), {"__name__": "example"})
    assert capsys.readouterr().out


def test_the_tutorial_s_task_and_learner_are_short():
    assert all(block.count("\n") < 30 for block in PAGES["tutorial.md"])


def test_links_between_pages_lead_somewhere():
    for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", path.read_text()):
            assert (path.parent / target).exists(), f"{path.name} links to {target}"
