"""An installed outsift works away from the checkout. Building it needs the package index."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.services
ROOT = Path(__file__).parents[2]


def pip(*words):
    subprocess.run(
        [sys.executable, "-m", "pip", *map(str, words), "--quiet", "--no-deps"], check=True
    )


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_and_its_report(tmp_path, origin):
    source, site = f"git+{ROOT.as_uri()}", tmp_path / "site"
    if origin == "wheel":
        pip("wheel", source, "--wheel-dir", tmp_path)
        (source,) = tmp_path.glob("*.whl")
    pip("install", source, "--target", site)
    (tmp_path / "storage.py").write_text("raise SystemExit('a module of the user was imported')")

    def run(*words):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        return subprocess.check_output(
            [sys.executable, *words], cwd=tmp_path, env=environment, text=True
        )

    assert str(site) in run(
        "-c", "import outsift.workers.neighbours.search as m; print(m.__file__)"
    )
    assert "planted" in run("-m", "outsift", "demo", "-o", "demo.zarr")
    run("-m", "outsift", "report", "demo.zarr")
    assert "<html" in (tmp_path / "report.html").read_text()
