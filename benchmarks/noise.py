"""What the default finds in point clouds, beside PDAL's rule: the table in docs/methods/surface.md.

python benchmarks/noise.py [--points 300_000]
"""

import argparse
import tempfile
from pathlib import Path

import laspy
import numpy as np
import scenes
from measure import header, row

import outsift
from outsift.workers.prepare import sampling

PDAL_RULE = {"method": "knn", "k": 8, "sigma": 2}


def flags(xyz: np.ndarray, **options: object) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        las = laspy.create(point_format=6)
        las.header.scales, las.header.offsets = [0.001] * 3, xyz.min(axis=0).round()
        las.xyz = xyz
        las.write(path := Path(folder, "cloud.las"))
        run = outsift.detect(path, Path(folder, "run.zarr"), quiet=True, **options)
        return np.asarray(run.outlier)


def compare(name: str, xyz: np.ndarray, kinds: np.ndarray) -> None:
    both = flags(xyz), flags(xyz, **PDAL_RULE)
    digits = {scenes.HIGH: 0, scenes.LOW: 0, scenes.CLUMP: 0, scenes.REAL: 2}
    shares = [
        " / ".join(f"{flagged[kinds == kind].mean():.{places}%}" for flagged in both)
        for kind, places in digits.items()
    ]
    row(name, *shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=300_000)
    arguments = parser.parse_args()
    header("outsift / PDAL's rule", "High strays", "Low strays", "Clumps", "False flags")
    for scene in (scenes.forest, scenes.town):
        for density in (0.5, 2, 10, 50):
            xyz = scenes.scan(scene, density, arguments.points)
            compare(f"{scene.__name__}, {density} points/m²", *scenes.plant(xyz))
    # The sample of a survey of 300 million points is as thin as this.
    sampling._DENSE_ROWS = arguments.points // 150
    for density in (2, 10):
        xyz = scenes.scan(scenes.forest, density, arguments.points)
        compare(f"forest, {density} points/m², 1 in 150 sampled", *scenes.plant(xyz))


if __name__ == "__main__":
    main()
