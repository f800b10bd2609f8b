from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout; tests that need it skip without it."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no ../shared/data")
    return folder


@pytest.fixture
def small_sample(monkeypatch):
    """Makes a table of a thousand rows a large one, which the cover and the filter clear."""
    from outsift.workers.filters import planning
    from outsift.workers.prepare import sampling

    monkeypatch.setattr(sampling, "_AUTO_ROWS", 400)
    monkeypatch.setattr(sampling, "_OTHER_ROWS", 400)
    monkeypatch.setattr(sampling, "_DENSE_ROWS", 400)
    monkeypatch.setattr(planning, "EXACT_ROWS", 100)
