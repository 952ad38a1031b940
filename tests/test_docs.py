"""The examples in the README and the docs run, in order, page by page."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from nearshot.data import limits
from nearshot.research.learners import LEARNERS
from nearshot.research.tasks.catalogue import TASKS

from servers import command
from support import ROOT

PAGES = {
    path.relative_to(ROOT).as_posix(): path
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}


def blocks(page):
    return re.findall(r"```(python|sh)\n(.*?)```", PAGES[page].read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_examples_run(page, nearshot):
    shutil.copytree(ROOT / "examples", "examples")
    names = {"__name__": "example"}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page, "exec"), names)
            continue
        for line in code.splitlines():
            if line.startswith("nearshot "):
                words = shlex.split(line, comments=True)[1:]
                if words[0] in ("label", "serve"):  # They run until they are stopped.
                    more = ["--no-browser"] if words[0] == "label" else ["--port", 0]
                    with command(*words, *more) as (_, client):
                        assert client("api/status" if words[0] == "label" else "/health")
                    continue
                result = nearshot(*words)
                assert result.status == 0, f"{line}: {result.err}"
                assert Path(words[words.index("-o") + 1]).exists() if "-o" in words else result.out


def test_the_tutorial_s_task_and_learner_are_short():
    assert all(code.count("\n") < 30 for _, code in blocks("docs/research/tutorial.md"))


def test_links_between_pages_lead_somewhere():
    for path in PAGES.values():
        for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
            linked = path.parent / target if target else path
            assert linked.exists(), f"{path.name} links to {target}"
            if heading:
                titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                anchors = [
                    re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles
                ]
                assert heading in anchors, f"{path.name} links to {target}#{heading}"


def test_pages_that_the_source_names_exist():
    for path in [*ROOT.glob("src/**/*.py"), *ROOT.glob("benchmarks/*.py")]:
        for page in re.findall(r"docs/[\w/-]+\.md", path.read_text()):
            assert page in PAGES, f"{path.name} names {page}"


def test_every_limit_learner_and_task_is_stated():
    for limit in vars(limits).values():
        if isinstance(limit, limits.Limit):
            assert f"{limit.maximum:,}" in PAGES["docs/reference/limits.md"].read_text()
    for name, kind in (LEARNERS | TASKS).items():
        if kind.__module__.startswith("nearshot."):
            assert f"`{name}`" in PAGES["docs/research/workbench.md"].read_text()


def test_every_benchmark_suite_has_a_page_of_results_that_the_summary_links_to():
    suites = re.findall(r'^    "([\w-]+)": ', (ROOT / "benchmarks/__main__.py").read_text(), re.M)
    assert {path.stem for path in ROOT.glob("docs/benchmarks/*.md")} == {*suites, "data"}
    for suite in suites:
        _, results = PAGES[f"docs/benchmarks/{suite}.md"].read_text().split("\n## Results\n")
        assert re.search(r"\d", results), suite
        assert f"(benchmarks/{suite}.md)" in PAGES["docs/benchmarks.md"].read_text()
