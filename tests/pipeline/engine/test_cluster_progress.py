"""Progress as a batch job's log gets it."""

import contextlib
import logging
import re

import pytest
from clusters import wait_for

from outsift.engine.progress import Progress


@pytest.mark.parametrize("quiet", [False, True])
def test_notices_are_timestamped_and_said_once(quiet, capsys):
    with contextlib.closing(Progress(quiet, delay=3600)) as progress:
        progress.update("grid", 0, 2)
        for _ in range(2):
            logging.getLogger("outsift").warning("Compiling")
        progress.update("grid", 2, 2)
    assert re.fullmatch("" if quiet else r"\S+T\S+ Compiling\n", capsys.readouterr().err)


def test_a_long_task_shows_life(capsys):
    with contextlib.closing(Progress(quiet=False, interval=0.1)) as progress:
        progress.update("learn", 0, 1)
        assert "learn: 0 of 1 tasks" in capsys.readouterr().err
        assert "learn: 0 of 1 tasks" in wait_for(lambda: capsys.readouterr().err)
