"""A real run's peak memory, against its limit."""

import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import outsift

LIMIT = 500_000_000
SCRIPT = f"""
import sys, outsift
table, store, copy = sys.argv[1:]
run = outsift.detect(table, store, share=0.2, memory_limit="{LIMIT}B")
run.export(copy, rows="all")
print(open("/proc/self/status").read())
"""


def save_long_text(path, rows):
    """One row group with 10 KB of text in each row. The file is small, since the text repeats."""
    rng = np.random.default_rng(0)
    text = pa.DictionaryArray.from_arrays(rng.integers(3, size=rows), [c * 10_000 for c in "abc"])
    table = pa.table({"x": rng.normal(size=rows), "y": rng.normal(size=rows), "text": text})
    pq.write_table(table, path, row_group_size=rows, store_schema=False)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_a_row_group_larger_than_the_limit_is_scored_and_exported_within_it(tmp_path):
    # Compiling kernels takes memory of its own, so it is done here.
    outsift.detect(save_long_text(tmp_path / "small.parquet", 12_000), share=0.2)
    rows = 60_000
    paths = save_long_text(tmp_path / "t.parquet", rows), tmp_path / "run.zarr", tmp_path / "all.pq"
    done = subprocess.run([sys.executable, "-c", SCRIPT, *paths], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert pq.read_metadata(paths[2]).num_rows == rows
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", done.stdout)[1])
    assert peak < LIMIT < rows * 10_000
