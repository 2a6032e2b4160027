"""The manual's examples run, its links lead somewhere, and its settings are the real ones."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import zero
from tests.helpers import ROOT, output_of
from zero import cli

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture
def short_budgets(monkeypatch):
    """Long budgets are for the benchmarks."""
    train = zero.Agent.train

    def briefly(self, steps=None, *args, **kwargs):
        return train(self, 1000 if steps and steps > 10_000 else steps, *args, **kwargs)

    monkeypatch.setattr(zero.Agent, "train", briefly)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_python_examples_run(page, short_budgets):
    assert not re.search(r"\b(from|import) (zoo|tests|benchmarks)\b", page.read_text("utf-8")), "only zero is installed"
    exec("\n".join(blocks(page, "python")), {})
    if page.name == "agent.md":
        without = "import sys; sys.modules.update(torch=None, zero=None)\n"
        assert output_of("-c", without + blocks(page, "python")[-1] + "print(ended)") == "True\n"


def test_the_readmes_commands_run(short_budgets):
    lines = [line for block in blocks(PAGES[0], "sh") for line in block.splitlines() if line.startswith("zero ")]
    assert len(lines) > 1
    for line in lines:
        result = CliRunner().invoke(cli.main, shlex.split(line, comments=True)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert Path("landing.gif").exists()


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page, target)


def test_the_settings_page_is_current():
    writer = runpy.run_path(str(ROOT / "docs" / "write_settings.py"))
    assert writer["PAGE"].read_text("utf-8") == writer["page"](), "run `make docs`"
