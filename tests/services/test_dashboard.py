"""The dashboard of a local run, in a real browser."""

import re
import shutil

import clusters
import pytest

import outsift
from outsift.engine.execution import executor_for
from outsift.engine.progress import Progress
from outsift.settings import Settings

pytestmark = pytest.mark.services
# The labels of the progress bars, and of the task stream's rectangles.
NAMES = """column => (window.Bokeh?.documents ?? []).flatMap(page => [...page.all_models])
    .flatMap(model => model.data?.[column] ? [...model.data.name] : [])"""


def test_each_stage_shows_under_its_own_name(table, tmp_path):
    from playwright.sync_api import sync_playwright

    store = tmp_path / "run.zarr"
    with sync_playwright() as tools:
        browser = tools.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        with clusters.detect(table.path, store, tmp_path, "--workers", 2) as run:
            with run.held_in(4, store):
                workers = run.workers()
                for worker in workers:  # The scheduler, and so the dashboard, carries on.
                    worker.suspend()
            page.goto(re.search(r"Dashboard: (\S+)", run.err)[1])
            bars = clusters.wait_for(lambda: page.evaluate(NAMES, "show-name"))
            stream = clusters.wait_for(lambda: page.evaluate(NAMES, "worker_thread"))
            clusters.assert_loopback_only(run.family(), at_least=6)
            for worker in workers:
                worker.resume()
            run.ends_with(0)
    stages = [stage["stage"] for stage in outsift.open(store).summary["stages"] if stage["tasks"]]
    assert set(stages[:3]) <= set(stream)
    assert all(re.fullmatch(r"[a-z]+(-[a-z]+)*", name) for name in bars)
    table.assert_result(store)


def test_the_link_of_a_long_run_on_threads_opens_the_dashboard(capsys):
    from playwright.sync_api import sync_playwright

    with (
        sync_playwright() as tools,
        executor_for(Settings(), 10**10, Progress(quiet=False)) as executor,
    ):
        page = tools.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(re.search(r"Dashboard: (\S+)", capsys.readouterr().err)[1])
        clusters.results(executor, int, int, stage="filter")
        assert "filter" in clusters.wait_for(lambda: page.evaluate(NAMES, "worker_thread"))
