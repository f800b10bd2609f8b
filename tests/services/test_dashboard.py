"""The dashboard of a local run, in a real browser."""

import re
import shutil

import clusters
import pytest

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
            with run.held_in("grid", store):
                workers = run.family()[2:]
                for worker in workers:  # The scheduler, and so the dashboard, carries on.
                    worker.suspend()
            page.goto(re.search(r"Dashboard: (\S+)", run.err)[1])
            bars = clusters.wait_for(lambda: page.evaluate(NAMES, "show-name"))
            stream = clusters.wait_for(lambda: page.evaluate(NAMES, "worker_thread"))
            clusters.assert_loopback_only(run.family(), at_least=6)
            for worker in workers:
                worker.resume()
            run.ends_with(0)
    assert {"scan", "plan", "partition"} <= set(stream)
    assert all(re.fullmatch(r"[a-z]+(-[a-z]+)*", name) for name in bars)
    table.assert_result(store)
