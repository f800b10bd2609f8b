import json
import shutil

import numpy as np
import pandas as pd
import pytest
from oracle import arrays, awkward, brute_force, command

import outsift
from outsift.workers.options import METHODS


def test_new_rows_get_their_exact_distance_to_the_old_ones():
    old, new = awkward("gaussian"), 2 * awkward("sorted", 500, seed=5)
    run = outsift.detect(old, method="knn", scale="none", top=30, chunk_rows=150)
    scores, flags, status = arrays(outsift.score(run, new, chunk_rows=70))
    np.testing.assert_allclose(scores, brute_force(old, 10, new)[0].mean(axis=1), rtol=1e-12)
    np.testing.assert_array_equal(flags, scores >= run.summary["cutoff"])
    assert not status.any()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("options", [{}, {"top": 20}, {"paper": True}], ids=str)
def test_a_score_does_not_depend_on_the_batch(method, options):
    run = outsift.detect(awkward("heavy tails"), method=method, chunk_rows=300, **options)
    new = np.r_[[[4e5, -4e5]], awkward("heavy tails", 2000, seed=9) * 1.1]
    scores, flags, _ = arrays(outsift.score(run, new))
    assert flags[0] and flags.mean() < 0.5
    for row in (0, np.argsort(scores)[-25], 1000):
        alone = arrays(outsift.score(run, new[[row]]))
        assert (alone[0][0], alone[1][0]) == (scores[row], flags[row])


def test_a_batch_with_nothing_to_score_is_refused():
    run = outsift.detect(awkward("gaussian"), scale="none")
    assert arrays(outsift.score(run, [[0, 0, 0], [0, np.nan, 0]]))[2].tolist() == [0, 2]
    with pytest.raises(outsift.InputError, match=r"None of the 2 rows.*'1' in 2"):
        outsift.score(run, [[0, np.nan, 0], [1, np.nan, 0]])


@pytest.mark.parametrize("method", METHODS)
def test_the_cover_clears_new_rows_and_loses_none(method, small_sample):
    old, new = awkward("gaussian", 12_000), 1.2 * awkward("sorted", 3000, seed=5)
    runs = (outsift.detect(old, method=method, filter=f) for f in ("adaptive", "none"))
    quick, full = (arrays(outsift.score(run, new, chunk_rows=1000)) for run in runs)
    assert (quick[2] == 1).mean() > 0.5 and quick[1].any()
    np.testing.assert_array_equal(quick[1], full[1])
    np.testing.assert_array_equal(quick[0][quick[2] == 0], full[0][quick[2] == 0])


def test_the_command_matches_columns_by_name_in_a_moved_store(tmp_path):
    frame = pd.DataFrame(awkward("gaussian"), columns=list("abc"))
    expected = arrays(outsift.score(outsift.detect(frame, tmp_path / "old.zarr"), frame * 3))[0]
    shutil.move(tmp_path / "old.zarr", tmp_path / "run.zarr")
    (frame * 3).assign(extra=1.5)[["c", "extra", "a", "b"]].to_parquet(tmp_path / "new.parquet")
    done = command("score", "run.zarr", "new.parquet", "-o", "new.zarr", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["counts"]["rows"] == 1200
    np.testing.assert_array_equal(outsift.open(tmp_path / "new.zarr").score, expected)


def test_refusals(tmp_path):
    points = awkward("gaussian")
    run = outsift.detect(points, tmp_path / "run.zarr")
    with pytest.raises(outsift.InputError, match="frozen"):
        outsift.score(run, points, k=3)
    with pytest.raises(outsift.InputError, match="store of their own"):
        outsift.score(run, points, tmp_path / "run.zarr", overwrite=True)
    with pytest.raises(outsift.InputError, match="holds new rows"):
        outsift.score(outsift.score(run, points), points)
    with pytest.raises(outsift.InputError, match="'2'"):
        outsift.score(run, points[:, :2])
    run.drop_intermediates()
    with pytest.raises(outsift.InputError, match="were dropped"):
        outsift.score(run, points)
    rebuilt = outsift.detect(points, tmp_path / "run.zarr", overwrite=True)
    assert outsift.score(rebuilt, points).summary["counts"]["rows"] == len(points)
