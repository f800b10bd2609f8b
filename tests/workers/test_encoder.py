"""The map from columns to points: warps, relations, faults and gaps."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from outsift.workers.prepare.encoder import Columns, Encoder
from outsift.workers.prepare.faults import find_placeholders
from outsift.workers.prepare.kinds import Kind
from outsift.workers.prepare.validation import check


def fit(table, scale="auto", vectors=()):
    checked = check(table)
    return Encoder.fit(table, Columns(checked.low, checked.high, False, vectors), scale)


def encode(encoder, table):
    return encoder.encode(table, encoder.point_type())


def related(rows=2000, columns=5, seed=0):
    """Skewed columns that depend on two hidden factors."""
    rng = np.random.default_rng(seed)
    logs = rng.normal(size=(rows, 2)) @ rng.normal(0, 0.6, (2, columns))
    return np.exp(logs + rng.normal(0, 0.05, (rows, columns)))


@pytest.mark.parametrize("columns", [1, 5, 70])
def test_points_are_the_warped_and_mixed_values_and_decode_undoes_them(columns):
    table = related(columns=columns)
    encoder = fit(table)
    standard, (low, high) = encoder.warps.apply(table), encoder.state["tails"][:2]
    inside = ((low <= standard) & (standard <= high)).all(axis=1)
    matrix = np.diag(encoder.state["diagonal"]) + encoder.state["left"] @ encoder.state["right"]
    points = encode(encoder, table).points[inside]
    assert (encoder.warps.bend > 0).mean() > 0.7 and inside.mean() > 0.98
    np.testing.assert_allclose(points, standard[inside] @ matrix.T, atol=1e-3)
    np.testing.assert_allclose(encoder.decode(points.astype(float)), table[inside], rtol=1e-3)


@pytest.mark.parametrize("scale", ["auto", "robust"])
@pytest.mark.parametrize("columns", [3, 70])
def test_a_row_has_the_same_bits_in_any_batch_and_layout(scale, columns):
    table = related(700, columns).astype(np.float32)
    table[np.random.default_rng(0).random(table.shape) < 0.02] = np.nan
    table[5, 0] = 1e30
    encoder = fit(table, scale)
    points = encode(encoder, table).points
    assert np.isfinite(points).all()
    for layout in np.asfortranarray(table), table.astype(np.float64):
        for rows in slice(0, 1), slice(3, 40), slice(100, 700, 3), slice(None, None, -1):
            assert np.array_equal(encode(encoder, layout[rows]).points, points[rows])


def test_a_vector_keeps_its_geometry():
    table = related(300, 4)
    encoder = fit(table, vectors=[[0, 1, 2, 3]])
    ratios = pdist(encode(encoder, table).points) / pdist(table)
    assert ratios == pytest.approx(ratios[0], rel=1e-3)


@pytest.mark.parametrize("value", [-999, 9999, 0, 9.96921e36])
@pytest.mark.parametrize(("rows", "share"), [(1000, 0.005), (200, 0.15), (20_000, 0.3)])
def test_a_placeholder_is_a_fault(value, rows, share):
    table = np.random.default_rng(0).normal([1013, 60], [8, 10], (rows, 2))
    unknown = np.arange(rows) < share * rows
    table[unknown, 0] = value
    encoder = fit(table)
    assert np.array_equal(encode(encoder, table).kinds, unknown * Kind.PLACEHOLDER)
    assert np.array_equal(encoder.faulty(table), np.c_[unknown, np.zeros(rows, bool)])
    assert not encode(fit(table, "robust"), table).kinds.any()


def test_another_value_in_a_constant_column_is_a_fault_unless_the_table_is_sparse():
    rng = np.random.default_rng(0)
    table = np.c_[rng.normal(size=2000), np.zeros(2000)]
    new = np.array([[0, 0], [0, 5000], [0, np.nan], [0, np.inf], [np.nan, np.nan]])
    expected = [0, Kind.EXCEPTION, 0, Kind.INVALID, Kind.UNSCORED]
    assert encode(fit(table), new).kinds.tolist() == expected
    sparse = np.c_[table, (rng.random((2000, 200)) < 0.001) * rng.integers(1, 9, (2000, 200))]
    assert not encode(fit(sparse), sparse).kinds.any()


@pytest.mark.parametrize("scale", ["auto", "robust"])
def test_a_gap_is_filled_inside_the_row_s_own_cluster(scale):
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0], [20, 40], [40, 0]])[rng.integers(3, size=3000)]
    table = centres + rng.normal(size=(3000, 2))
    table[:600, 1] = np.nan
    encoder = fit(table, scale)
    filled = encoder.decode(encoder.positions(encode(encoder, table[:600]).points))
    assert np.abs(filled - centres[:600]).max() < 6


def test_only_unscaled_rows_with_gaps_are_skipped():
    table = related(100, 2)
    table[0, 0], table[1], table[2, 0] = np.nan, np.nan, -np.inf
    for scale, first in ("auto", 0), ("robust", 0), ("none", Kind.UNSCORED):
        kinds = encode(fit(table, scale), table).kinds
        assert kinds[:4].tolist() == [first, Kind.UNSCORED, Kind.INVALID, 0]


@pytest.mark.parametrize("tiers", [[9, 19, 29, 49, 99], [4.99, 9.99, 19.99, 49.99, 99.99]])
def test_a_price_of_nines_is_no_placeholder(tiers):
    assert find_placeholders(np.repeat(tiers, 200)) == []


def test_nines_among_a_few_codes_are_a_placeholder_and_so_is_one_cell_of_a_small_table():
    assert find_placeholders(np.repeat([1.0, 2, 3, 4, 5, 99], 200)) == [99]
    assert find_placeholders(np.r_[-999, np.linspace(10, 30, 199)]) == [-999]


def test_minus_one_is_a_placeholder_among_positive_amounts_and_a_level_next_to_zero():
    ages = np.repeat(np.arange(18.0, 90), 20)
    assert find_placeholders(np.r_[[-1.0] * 60, ages]) == [-1]
    assert find_placeholders(np.r_[[-1.0] * 60, ages - 18]) == []
    assert find_placeholders(np.repeat([-1.0, 1], [100, 900])) == []
