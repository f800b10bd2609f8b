"""Seeded tables of any size for the timings, written a million rows at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

STEP = 2**20
SHAPES = (
    "mixture",
    "structure",
    "heavy",
    "uniform",
    "sorted",
    "copies",
    "rounded",
    "float64",
    "gaps",
)
FORMATS = ("parquet", "one-group", "many-files", "csv", "npy", "zarr", "plain-parquet", "netcdf")


def mixture(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """12 Gaussians of unequal size and shape, shuffled, with 0.1% uniform noise."""
    fixed = np.random.default_rng(columns)
    which = rng.choice(12, rows, p=fixed.dirichlet(np.full(12, 3.0)))
    values = rng.standard_normal((rows, columns), np.float32)
    for cluster in range(12):
        turn = np.linalg.qr(fixed.normal(size=(columns, columns)))[0]
        stretch = fixed.uniform(0.4, 1.2) * fixed.uniform(0.5, 1.5, (columns, 1)) * turn
        members = np.flatnonzero(which == cluster)
        values[members] = values[members] @ stretch + fixed.uniform(-30, 30, columns)
    noise = rng.random(rows) < 0.001
    values[noise] = rng.uniform(-45, 45, (noise.sum(), columns))
    return values


def block(shape: str, number: int, rows: int, columns: int) -> np.ndarray:
    rng = np.random.default_rng([7, number])
    if shape == "structure":  # six dimensions, turned into all the columns
        turn = np.random.default_rng(0).normal(size=(6, columns))
        values = mixture(rng, rows, 6) @ turn + 0.05 * rng.standard_normal((rows, columns))
    elif shape == "skewed":  # five hidden causes, seen through skewed, noisy columns
        fixed = np.random.default_rng(0)
        hidden = rng.standard_normal((rows, 5)) @ fixed.normal(size=(5, columns)) / 5**0.5
        values = hidden + 0.2 * rng.standard_normal((rows, columns))
        wrong = np.flatnonzero(rng.random(rows) < 0.001)
        values[wrong, rng.integers(columns, size=len(wrong))] += rng.choice([-4, 4], len(wrong))
        values = np.exp(values * fixed.uniform(0.2, 1.2, columns))
    elif shape == "embeddings":  # unit vectors around 200 topics, each with 24 directions
        fixed, topic = np.random.default_rng(0), rng.integers(200, size=rows)
        values = 0.25 * rng.standard_normal((rows, columns), np.float32)
        for n in range(200):
            axes, members = fixed.normal(size=(25, columns)), np.flatnonzero(topic == n)
            values[members] += axes[0] + rng.standard_normal((len(members), 24)) @ axes[1:] / 6
        stray = rng.random(rows) < 0.001
        values[stray] = rng.standard_normal((stray.sum(), columns))
        values /= np.linalg.norm(values, axis=1, keepdims=True)
    elif shape == "heavy":
        values = rng.standard_t(2, (rows, columns))
    elif shape == "uniform":
        values = rng.random((rows, columns))
    else:
        values = mixture(rng, rows, columns)
    if shape == "copies":  # 95% of the rows are one of 20
        copies = rng.random(rows) < 0.95
        common = mixture(np.random.default_rng(0), 20, columns)
        values[copies] = common[np.minimum(rng.geometric(0.5, copies.sum()), 20) - 1]
    elif shape == "rounded":
        values = values.round(1)
    elif shape == "gaps":
        values[rng.random(values.shape) < 0.1] = np.nan
    elif shape == "float64":
        return values + 1e-6 * rng.random(values.shape)
    return values.astype(np.float32)


def blocks(shape: str, rows: int, columns: int) -> Iterator[np.ndarray]:
    starts = range(0, rows, STEP)
    made = (block(shape, n, min(STEP, rows - at), columns) for n, at in enumerate(starts))
    if shape == "sorted":
        values = np.concatenate(list(made))
        made = (values[part] for part in np.split(np.argsort(values[:, 0]), starts[1:]))
    return made


def make(folder: Path, rows: int, columns: int, shape: str, form: str = "parquet") -> Path:
    """The table's path. It is written unless the folder has it already."""
    suffix = {
        "one-group": ".one.parquet",
        "many-files": "-files",
        "vectors": ".list.parquet",
        "netcdf": ".nc",
        "plain-parquet": ".plain.parquet",
    }.get(form, f".{form}")
    path = folder / f"{shape}-{rows}x{columns}{suffix}"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"partial-{path.name}")
        _write(partial, blocks(shape, rows, columns), form)
        partial.rename(path)
    return path


def with_segments(table: Path, count: int, huge: float = 0.0) -> Path:
    """A copy with a column `unit` of `count` values. The first has a further share, `huge`."""
    path = table.with_name(f"{table.stem}-by-{count}-{huge}.parquet")
    if not path.exists():
        whole, rng = pq.read_table(table), np.random.default_rng(0)
        units = rng.integers(count, size=len(whole)) * (rng.random(len(whole)) >= huge)
        pq.write_table(whole.append_column("unit", pa.array(units)), path)
    return path


def _write(path: Path, arrays: Iterator[np.ndarray], form: str) -> None:
    if form == "npy":
        return np.save(path, np.concatenate(list(arrays)))
    if form in ("netcdf", "plain-parquet"):  # the same numbers, with no compression in either
        values = np.concatenate(list(arrays))
        columns = {f"x{j}": np.ascontiguousarray(c) for j, c in enumerate(values.T)}
        if form == "plain-parquet":
            return pq.write_table(pa.table(columns), path, compression="none", use_dictionary=False)
        import xarray

        grids = {n: (("time", "y", "x"), c.reshape(-1, 25, 40)) for n, c in columns.items()}
        xarray.Dataset(grids).to_netcdf(path)
        return None
    if form == "zarr":
        import zarr

        values = np.concatenate(list(arrays))
        zarr.create_array(path, data=values, chunks=(STEP // 4, values.shape[1]), overwrite=True)
        return None
    tables = (pa.table({f"x{j}": c for j, c in enumerate(values.T)}) for values in arrays)
    if form == "vectors":
        lists = (pa.FixedSizeListArray.from_arrays(v.ravel(), v.shape[1]) for v in arrays)
        return pq.write_table(pa.table({"embedding": pa.chunked_array(lists)}), path)
    if form == "one-group":
        whole = pa.concat_tables(tables)
        return pq.write_table(whole, path, row_group_size=len(whole))
    if form == "many-files":
        whole = pa.concat_tables(tables)
        path.mkdir(exist_ok=True)
        size = -(-len(whole) // 5000)
        for start in range(0, len(whole), size):
            pq.write_table(whole.slice(start, size), path / f"{start:012}.parquet")
        return None
    first = next(tables)
    with (pyarrow.csv.CSVWriter if form == "csv" else pq.ParquetWriter)(path, first.schema) as out:
        out.write_table(first)
        for table in tables:
            out.write_table(table)
    return None
