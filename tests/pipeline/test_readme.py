"""The examples in the README and the usage page run as written."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from oracle import awkward, command
from pandas import DataFrame

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def folder(tmp_path):
    DataFrame(awkward("heavy tails"), columns=["a", "b"]).to_csv(tmp_path / "table.csv")
    return tmp_path


def test_the_commands(folder):
    lines = "".join(blocks("README.md", "sh")).splitlines()
    commands = [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("outsift")
    ]
    assert len(commands) >= 4
    for words in commands:
        done = command(*words, cwd=folder)
        assert done.returncode == 0 and done.stdout, done.stderr


@pytest.mark.parametrize("page", ["README.md", "docs/usage.md"])
def test_the_python(folder, page):
    (script,) = blocks(page, "python")
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0 and "outsift_reason" in done.stdout, done.stderr


def test_links_between_pages():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("deploy/**/*.md")]:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
