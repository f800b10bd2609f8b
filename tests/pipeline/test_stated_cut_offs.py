"""--sigma and --radius follow PDAL's rules, and --fail-above the user's."""

import inspect

import numpy as np
import pytest
from oracle import awkward, brute_force, detect

import outsift
from outsift.settings import OPTIONS
from outsift.workers.thresholds import moments


@pytest.mark.parametrize("chunk_rows", [None, 300])
@pytest.mark.parametrize("kind", ["heavy tails", "ties", "large offset"])
def test_sigma_and_radius(kind, chunk_rows, small_sample):
    points = awkward(kind, 1500)
    distances, options = brute_force(points, 8)[0], {"method": "knn", "chunk_rows": chunk_rows}
    near = distances.mean(axis=1)
    flags = detect(points, k=8, sigma=2, **options)[1]
    np.testing.assert_array_equal(flags, near >= near.mean() + 2 * near.std(ddof=1))
    radius = 1.0 if kind == "ties" else np.quantile(distances[:, 1], 0.98)
    flags = detect(points, k=2, radius=radius, **options)[1]
    np.testing.assert_array_equal(flags, distances[:, 1] >= radius)


def test_moments_do_not_depend_on_the_split():
    values = np.random.default_rng(0).lognormal(0, 5, 5000)
    whole = moments.moments(moments.sums(values))
    assert whole == moments.moments(moments.added(map(moments.sums, np.split(values, [1, 1, 900]))))
    assert whole == pytest.approx((values.mean(), values.std(ddof=1)), rel=1e-12)
    assert moments.moments(moments.sums(np.full(99, 0.1))) == (0.1, 0)


def test_only_one_cut_off_and_only_for_its_method():
    with pytest.raises(outsift.InputError, match="only one of --top and --sigma"):
        detect(awkward("gaussian"), method="knn", top=3, sigma=2)
    with pytest.raises(outsift.InputError, match="--radius applies only to --method knn"):
        detect(awkward("gaussian"), radius=2)


def test_fail_above_raises_with_the_finished_run():
    points = awkward("gaussian", 1000)
    assert outsift.detect(points, top=10, fail_above=0.01).summary["counts"]["flagged"] == 10
    with pytest.raises(
        outsift.FailedCheckError, match=r"11 flagged.* 1\.1% of.* the 1% that"
    ) as failure:
        outsift.detect(points, top=11, fail_above=0.01)
    assert len(failure.value.run.outliers()) == 11


def test_help_and_editors_show_every_option():
    named = [name for name in inspect.signature(outsift.detect).parameters if name != "unknown"]
    assert sorted(named[2:]) == sorted(option.name for option in OPTIONS)
    assert all(f"\n    {option.name}\n" in outsift.detect.__doc__ for option in OPTIONS)
