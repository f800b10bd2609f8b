"""The dashboard of a run on this process's threads."""

import re
import threading
from functools import partial

import clusters
import psutil
from clusters import fetch, results, wait_for

from outsift.engine import dashboard
from outsift.engine.execution import executor_for
from outsift.engine.progress import Progress
from outsift.settings import Settings

LINK = r"Dashboard: (http://127.0.0.1:\d+/status)"


def listeners():
    return clusters.listeners([psutil.Process()])


def where(number, link=None):
    import distributed

    if link:
        assert b"Bokeh" in fetch(link)
    try:
        return number, distributed.get_worker() and "cluster"
    except ValueError:
        return number, "threads"


def test_opening_the_link_moves_the_rest_of_a_stage_to_a_cluster(capsys, monkeypatch):
    monkeypatch.setattr("outsift.engine.resources.CPU_COUNT", 1)
    before = listeners()
    with executor_for(Settings(), 10**10, Progress(quiet=False)) as executor:
        link = re.search(LINK, capsys.readouterr().err)[1]
        assert results(executor, partial(where, 0)) == [(0, "threads")]
        assert len(listeners() - before) == 1

        found = results(executor, *[partial(where, number, link) for number in range(3)])
        assert sorted(number for number, _ in found) == [0, 1, 2]
        assert [place for _, place in found] == ["threads", "cluster", "cluster"]
        assert results(executor, partial(where, 0)) == [(0, "cluster")]
        clusters.assert_loopback_only([psutil.Process()], at_least=4)
    assert listeners() == before and "Dashboard" not in capsys.readouterr().err


def test_a_small_input_gets_a_link_once_its_run_has_lasted(capsys, monkeypatch):
    before, threads = listeners(), set(threading.enumerate())
    for values, quiet in ((1000, False), (10**10, True)):
        with executor_for(Settings(), values, Progress(quiet)):
            assert listeners() == before and not capsys.readouterr().err
    assert set(threading.enumerate()) <= threads

    monkeypatch.setattr(dashboard, "LONG_SECONDS", 0.01)
    with executor_for(Settings(), 1000, Progress(quiet=False)):
        wait_for(lambda: re.search(LINK, capsys.readouterr().err))
        clusters.assert_loopback_only([psutil.Process()], at_least=1)
    assert listeners() == before


def test_the_option_serves_it_from_the_start_even_in_a_quiet_run(capsys):
    with executor_for(Settings(dashboard=True), 0, Progress(quiet=True)) as cluster:
        assert b"Bokeh" in fetch(re.search(LINK, capsys.readouterr().err)[1])
        assert results(cluster, partial(where, 0)) == [(0, "cluster")]
        clusters.assert_only_the_key_admits(cluster.client, servers=2)
