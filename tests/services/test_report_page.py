"""The report, as a real browser draws it."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

import outsift
from outsift.demo import pump_readings
from outsift.results.report.canvas import GROUP

pytestmark = pytest.mark.services

OFFLINE = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def test_the_pictures_appear_in_a_browser(tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "chromium is not on PATH"
    page, shot = tmp_path / "report.html", tmp_path / "shot.png"
    outsift.detect(pump_readings()[0], id="reading").report(page)
    flags = [*OFFLINE.split(), f"--user-data-dir={tmp_path}/profile", "--window-size=1100,3600"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [chromium, *flags, f"--screenshot={shot}", page.as_uri()]
    subprocess.run(command, check=True, capture_output=True, timeout=120)

    # Only the pictures use this colour: the first for the group's points, a later one for its bar.
    coloured = (np.abs(imread(shot)[..., :3] - to_rgb(GROUP)) < 0.02).all(axis=2)
    assert coloured[:1400].any()
    assert coloured[1400:].sum() > 1000
