"""`outsift demo`: readings from a fleet of pumps, with a few faults planted in them."""

from typing import TYPE_CHECKING

import numpy as np

from outsift import api
from outsift.results.summary import show

if TYPE_CHECKING:
    import pyarrow as pa

ROWS = 50_000
COLUMNS = ("speed_rpm", "flow_m3h", "pressure_bar", "temperature_c", "vibration_mms")
# The column that each kind of fault hits, and the range of the factor by which it is off.
SINGLE_FAULTS = {1: (0.05, 0.35), 2: (1.9, 2.6), 3: (1.6, 2.1), 4: (3.0, 5.0)}
EACH_FAULT = 4
HOT_ROWS = 30


def demo(store: str | None) -> None:
    table, isolated, group = pump_readings()
    print(
        f"{ROWS:,} made-up pump readings. Planted: {len(isolated)} with one wrong value, and "
        f"{len(group)} in a row from a pump whose bearing runs hot.\n",
        flush=True,
    )
    run = api.detect(table, store, id="reading")
    show(run, 10, as_json=False, advise=store is not None)
    flags = run.outliers()["outsift_row"].to_numpy()
    found = [int(np.isin(rows, flags).sum()) for rows in (isolated, group)]
    print(
        f"\nFound {sum(found)} of the {len(isolated) + len(group)} planted rows "
        f"({found[0]} single faults, {found[1]} of the hot pump), "
        f"and flagged {len(flags) - sum(found)} of the others."
    )
    if store is None:
        print("Keep this run with: outsift demo -o demo.zarr")
        print("Try your own table:  outsift detect table.csv -o run.zarr")


def pump_readings() -> tuple["pa.Table", np.ndarray, np.ndarray]:
    """The table, the rows with a single fault, and the rows of the faulty group."""
    import pyarrow as pa

    random = np.random.default_rng(7)
    group = np.arange(31_200, 31_200 + HOT_ROWS)
    duty = random.choice([0.55, 0.78, 1.0], ROWS, p=[0.25, 0.45, 0.3])
    load = duty + random.normal(0, 0.035, ROWS)
    load[group] = random.normal(0.78, 0.01, HOT_ROWS)
    ideal = [2900 * load, 120 * load, 1 + 6 * load**2, 35 + 30 * load, 1 + 2 * load]
    noise = random.normal(0, [8, 2.5, 0.12, 1.5, 0.12], (ROWS, len(COLUMNS)))
    noise[group] *= 0.4
    values = np.column_stack(ideal) + noise
    values[group, 3] += 32

    isolated = random.choice(group[0], EACH_FAULT * len(SINGLE_FAULTS), replace=False)
    faults = zip(isolated.reshape(-1, EACH_FAULT), SINGLE_FAULTS.items(), strict=True)
    for rows, (column, factors) in faults:
        values[rows, column] *= random.uniform(*factors, EACH_FAULT)
    values[random.choice(np.arange(group[-1] + 1, ROWS), 12, replace=False), 1] = np.nan

    pumps = random.integers(1, 25, ROWS)
    pumps[group] = 17
    labels = {
        "reading": [f"R{row:05}" for row in range(ROWS)],
        "pump": [f"P-{pump:02}" for pump in pumps],
    }
    measures = dict(zip(COLUMNS, values.round(2).T, strict=True))
    return pa.table({**labels, **measures}), isolated, group
