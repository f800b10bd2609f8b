"""`Run.attach`: the caller's own frame, with the results by position."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import outsift

ADDED = [f"outsift_{name}" for name in ("row", "score", "outlier", "status", "reason", "finding")]


@pytest.fixture(scope="module")
def frame():
    x = np.random.default_rng(0).standard_t(3, (1500, 2))
    x[7] = np.nan
    index = pd.Index(np.arange(1500)[::-1] % 9, name="shop")
    return pd.DataFrame({"x": x[:, 0], "y": x[:, 1], "note": "text"}, index)


@pytest.fixture(scope="module")
def run(frame):
    return outsift.detect(frame, top=12, chunk_rows=256)


def assert_attached(table, frame, run):
    assert list(table.columns) == [*frame.columns, *ADDED]
    np.testing.assert_array_equal(table["x"], frame["x"])
    np.testing.assert_array_equal(table["outsift_row"], np.arange(1500))
    for name in ("score", "outlier", "status"):
        np.testing.assert_array_equal(table[f"outsift_{name}"], getattr(run, name))
    for name in ("reason", "finding"):
        np.testing.assert_array_equal(table[f"outsift_{name}"].notna(), run.outlier)
    listed = run.outliers()
    reasons = table["outsift_reason"].iloc[listed["outsift_row"]]
    assert reasons.tolist() == listed["outsift_reason"].tolist()


def test_pandas_with_a_repeating_index(frame, run):
    attached = run.attach(frame)
    assert_attached(attached, frame, run)
    assert attached.index.equals(frame.index) and list(frame.columns) == ["x", "y", "note"]
    assert len(attached[~attached["outsift_outlier"]]) == 1488
    assert list(run.attach(frame["x"]).columns) == ["x", *ADDED]
    assert list(run.attach(attached).columns[-6:]) == [f"{name}_2" for name in ADDED]


@pytest.mark.parametrize("make", [pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch])
def test_polars_and_arrow(frame, run, make):
    given = make(dict(frame.reset_index(drop=True)))
    attached = run.attach(given)
    assert type(attached) is type(given)
    table = attached.collect() if make is pl.LazyFrame else attached
    assert_attached(table.to_pandas(), frame, run)


def test_a_lazy_frame_can_be_queried_further(frame, run):
    attached = run.attach(pl.from_pandas(frame).lazy())
    found = attached.filter(pl.col("x") > 0, pl.col("outsift_outlier")).collect(engine="streaming")
    expected = np.flatnonzero(np.asarray(run.outlier) & (frame["x"] > 0))
    assert found["outsift_row"].to_list() == expected.tolist()
    assert attached.tail(2).collect()["outsift_row"].to_list() == [1498, 1499]


def test_dask_with_uneven_and_empty_partitions(frame, run):
    cuts = [(0, 1), (1, 1), (1, 700), (700, 1500)]
    attached = run.attach(dd.from_map(lambda cut: frame.iloc[slice(*cut)], cuts))
    assert attached.npartitions == 4
    assert_attached(computed := attached.compute(), frame, run)
    assert computed.index.equals(frame.index) and computed.dtypes.equals(attached.dtypes)
    assert attached.partitions[3]["outsift_row"].min().compute() == 700


def test_dask_from_files_whose_partitions_it_may_merge(frame, run, tmp_path):
    whole = dd.from_pandas(frame.reset_index(drop=True).assign(z=1.0), npartitions=12)
    whole.to_parquet(tmp_path)
    attached = run.attach(dd.read_parquet(tmp_path)[["x"]])
    assert_attached(attached.compute(), frame[["x"]], run)
    assert run.attach(whole).divisions == whole.divisions


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, lambda d: dd.from_dict(d, 2)]
)
def test_a_frame_of_another_length_is_refused(run, make):
    with pytest.raises(outsift.InputError, match="has 3 rows, and the run has 1,500"):
        run.attach(make({"x": [1, 2, 3]}))


def test_an_array_is_pointed_to_the_result_arrays(run):
    with pytest.raises(outsift.InputError, match=r"run\.outlier"):
        run.attach(np.zeros(1500))


KINDS = [
    pd.DataFrame,
    pl.from_pandas,
    pa.table,
    lambda frame: pl.from_pandas(frame).lazy(),
    lambda frame: dd.from_pandas(frame.reset_index(drop=True), npartitions=5),
]


def computed(frame):
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    return frame.compute() if isinstance(frame, dd.DataFrame) else frame


@pytest.fixture(scope="module", params=[900, 30_000])
def sales(request):
    """The larger table has rows whose numbers the run does not store."""
    rows, random = request.param, np.random.default_rng(1)
    frame = pd.DataFrame({"hour": np.arange(rows) * 10 // rows, "till": np.arange(rows) % 3})
    frame["price"], frame["weight"] = random.lognormal(3, 0.5, (2, rows)).round(2)
    frame.loc[3, "price"] *= 100
    return frame, outsift.detect(frame)


@pytest.mark.parametrize("make", KINDS)
def test_rows_that_have_moved_are_refused(sales, make):
    frame, run = sales
    swapped = np.arange(len(frame))
    swapped[[3, 6]] = 6, 3
    for moved in (
        frame.sort_values("price"),
        frame.sort_values(["hour", "price"]),
        frame.sort_values("price") * 2,
        frame.sort_values("price").assign(weight=1.0),
        frame.iloc[swapped],
    ):
        with pytest.raises(outsift.InputError, match="not in the order"):
            computed(run.attach(make(moved)))


@pytest.mark.parametrize("make", KINDS)
def test_columns_may_be_changed_added_or_dropped(sales, make):
    frame, run = sales
    for changed in (
        (frame - frame.mean()) / frame.std(),
        frame.astype("float32"),
        frame.assign(price=frame["price"] * frame["weight"], till=2 - frame["till"], new=1),
        frame.assign(price=frame["price"].to_numpy()[::-1]),
        frame.assign(price=frame["price"].astype(str)),
        frame[["price"]].mask(frame["price"] > 100, 20.0),
        frame[[]].assign(new=1),
    ):
        assert len(computed(run.attach(make(changed)))) == len(frame)


def test_a_dask_frame_whose_order_varies_is_refused_until_it_is_persisted(sales):
    frame, random = sales[0], np.random.default_rng(2)
    halves = np.array_split(np.arange(len(frame)), 2)
    shuffled = dd.from_map(lambda rows: frame.iloc[random.permutation(rows)], halves, meta=frame)
    with pytest.raises(outsift.InputError, match=r"persist\(\) before detect"):
        outsift.detect(shuffled).attach(shuffled).compute()
    fixed = shuffled.persist()
    assert outsift.detect(fixed, top=1).attach(fixed).compute()["outsift_outlier"].idxmax() == 3
