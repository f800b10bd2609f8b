"""LAZ in to classified LAZ out, beside PDAL.

    python benchmarks/survey.py [--points 20_000_000] [--folder DIR] [--no-pdal]

PDAL's statistical filter runs on two tiles at a time, and so sees no neighbours across their
edges. `sh tests/services/install.sh` installs it. outsift's time is `detect` and `export` together.
"""

import argparse
import math
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import forest
import laspy
from measure import OUTSIFT, Measured, header, measure, row

PDAL = Path(__file__).parents[1] / ".venv/share/pdal/bin/pdal"
SIGMA = ["--method", "knn", "-k", "8", "--sigma", "2"]
# Writes each tile that it is given into the folder $2, with PDAL's defaults of k = 8 and 2 sd.
PDAL_ON_TILES = """pdal=$1 out=$2; shift 2
printf '%s\\0' "$@" | xargs -0 -P 2 -I {} sh -c '"$0" translate "$1" "$2/${1##*/}" outlier \\
    --writers.las.forward=all' "$pdal" {} "$out"
"""


def make(folder: Path, points: int) -> None:
    """The same points twice: in tiles/, and as one file in whole/."""
    count = max(points // forest.TILE_POINTS, 4)
    for name in ("tiles", "whole"):
        (folder / name).mkdir()
    with laspy.open(folder / "whole/survey.laz", "w", header=forest.header()) as whole:
        for number in range(count):
            record = forest.tile(number, math.ceil(math.sqrt(count)), points // count)
            whole.write_points(record)
            with laspy.open(folder / f"tiles/{number:03}.laz", "w", header=forest.header()) as tile:
                tile.write_points(record)


def with_outsift(source: Path, out: Path, options: list[str]) -> list[Measured]:
    store = out.parent / "run.zarr"
    try:
        commands = (
            ["detect", source, "-o", store, *options],
            ["export", store, out, "--rows", "all"],
        )
        return [measure([*OUTSIFT, *command], out.parent) for command in commands]
    finally:
        shutil.rmtree(store, ignore_errors=True)


def with_pdal(source: Path, out: Path) -> list[Measured]:
    out.mkdir()
    tiles = sorted(source.iterdir())
    return [measure(["sh", "-c", PDAL_ON_TILES, "sh", PDAL, out, *tiles], out.parent)]


def classed_as_noise(out: Path) -> list[str]:
    """How many of the strays, of the points in clumps, and of the real points."""
    flagged, total = Counter(), Counter()
    for path in out.iterdir():
        with laspy.open(path) as file:
            for points in file.chunk_iterator(forest.TILE_POINTS):
                for kind in (forest.STRAY, forest.CLUMP, forest.REAL):
                    total[kind] += int((own := points.user_data == kind).sum())
                    flagged[kind] += int((points.classification[own] == 7).sum())
    return [f"{flagged[kind]:,} of {count:,}" for kind, count in total.items()]


def report(name: str, steps: list[Measured], out: Path, pdal_seconds: float | None) -> float:
    seconds = sum(step.seconds for step in steps)
    split = " + ".join(f"{step.seconds:.1f}" for step in steps)
    row(
        name,
        f"{seconds:.1f} s" + f" ({split})" * (len(steps) > 1),
        f"{pdal_seconds / seconds:.1f}x" if pdal_seconds else "",
        f"{max(step.memory for step in steps):.1f} GB",
        *classed_as_noise(out),
    )
    shutil.rmtree(out)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=20_000_000)
    parser.add_argument("--folder", help="for the files, which are deleted afterwards")
    parser.add_argument("--no-pdal", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        folder, out, pdal_seconds = Path(name), Path(name) / "clean", None
        make(folder, arguments.points)
        for options in ([], SIGMA):  # So that no timed run compiles kernels.
            with_outsift(folder / "tiles/000.laz", out, options)
            shutil.rmtree(out)
        header("", "Time", "Beside PDAL", "Memory", "Strays found", "Clumps found", "False flags")
        if PDAL.exists() and not arguments.no_pdal:
            pdal_seconds = report("PDAL, tiles", with_pdal(folder / "tiles", out), out, None)
        for title, source, options in [
            ("outsift, tiles", "tiles", []),
            ("outsift --sigma 2, tiles", "tiles", SIGMA),
            ("outsift, one file", "whole", []),
            ("outsift, one file, 800MB", "whole", ["--memory-limit", "800MB"]),
        ]:
            report(title, with_outsift(folder / source, out, options), out, pdal_seconds)
        if not PDAL.exists():
            print("\nPDAL is not installed. To install it: sh tests/services/install.sh")


if __name__ == "__main__":
    main()
