"""The import rules between the layers."""

import ast
import graphlib
from pathlib import Path

import pytest

from outsift.workers.options import METHODS

ROOT = Path(__file__).parents[1]
NOT_IN_TASKS = {"dask", "distributed", "zarr", "fsspec", "pyarrow", "os", "io", "pathlib", "shutil"}
KERNEL_CACHE = ROOT / "workers" / "kernels" / "jit.py"  # the one module there that keeps files


def imported(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)


def imports(folder, but=None):
    for path in set((ROOT / folder).rglob("*.py")) - {but}:
        yield from imported(ast.walk(ast.parse(path.read_text())))


def module_name(path):
    name = "outsift." + ".".join(path.relative_to(ROOT).with_suffix("").parts)
    return name.replace("outsift.pipeline", "outsift").removesuffix(".__init__")


SOURCES = [p for top in ("pipeline", "workers", "storage") for p in (ROOT / top).rglob("*.py")]
GRAPH = {module_name(p): set(imported(ast.walk(ast.parse(p.read_text())))) for p in SOURCES}


@pytest.mark.parametrize("folder", ["workers", "storage"])
def test_a_lower_folder_imports_no_other_part_of_outsift(folder):
    ours = {name for name in imports(folder) if name.startswith(("outsift", "."))}
    assert ours and not {name for name in ours if not name.startswith(f"outsift.{folder}.")}


def test_workers_know_no_dask_no_zarr_and_no_files():
    assert not {name.split(".")[0] for name in imports("workers", but=KERNEL_CACHE)} & NOT_IN_TASKS


def test_no_generic_code_names_a_method():
    own = tuple(f"outsift.workers.methods.{method}." for method in METHODS)
    for module, names in GRAPH.items():
        assert f"{module}.".startswith(own) or not [n for n in names if n.startswith(own)], module


@pytest.mark.parametrize(
    ("layer", "above"),
    [
        ("engine", ("stages", "results", "flow", "judging", "driver", "settings", "run")),
        ("stages", ("results", "flow", "judging", "segments", "driver", "settings", "run")),
        ("results", ("engine", "stages", "flow", "judging", "driver", "run", "api")),
    ],
)
def test_a_layer_imports_none_above_it(layer, above):
    names = set(imports(f"pipeline/{layer}"))
    assert not [name for name in names if name.startswith(tuple(f"outsift.{a}." for a in above))]


def test_there_is_no_import_cycle():
    def module_of(name):
        return name if name in GRAPH else name.rpartition(".")[0]

    # The package's own __init__ only loads the public names when they are asked for.
    edges = {m: {module_of(n) for n in names} - {m, "outsift"} for m, names in GRAPH.items()}
    assert len(list(graphlib.TopologicalSorter(edges).static_order())) > len(GRAPH)
