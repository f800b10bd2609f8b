"""The import rules between the three folders."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NOT_IN_TASKS = {"dask", "distributed", "zarr", "fsspec", "pyarrow", "os", "io", "pathlib", "shutil"}
KERNEL_CACHE = ROOT / "workers" / "kernels" / "jit.py"  # the one module there that keeps files


def imports(folder, but=None):
    for path in set((ROOT / folder).rglob("*.py")) - {but}:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", ["workers", "storage"])
def test_a_lower_folder_imports_no_other_part_of_outsift(folder):
    ours = {name for name in imports(folder) if name.startswith(("outsift", "."))}
    assert ours and not {name for name in ours if not name.startswith(f"outsift.{folder}.")}


def test_workers_know_no_dask_no_zarr_and_no_files():
    assert not {name.split(".")[0] for name in imports("workers", but=KERNEL_CACHE)} & NOT_IN_TASKS


def test_no_stage_names_a_method():
    named = {name for name in imports("pipeline") if name.startswith("outsift.workers.methods.")}
    assert all(name.startswith("outsift.workers.methods.base.") for name in named)
