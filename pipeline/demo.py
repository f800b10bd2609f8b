"""`outsift demo`: readings from a fleet of pumps, with a few faults planted in them."""

from typing import TYPE_CHECKING

import numpy as np

from outsift import api
from outsift.results import flagged, terminal
from outsift.results.reasons import Reasons

if TYPE_CHECKING:
    import pyarrow as pa

ROWS = 50_000
COLUMNS = ("speed_rpm", "flow_m3h", "pressure_bar", "temperature_c", "vibration_mms")
SPEED, FLOW, PRESSURE, TEMPERATURE, VIBRATION = range(len(COLUMNS))


def demo(store: str | None) -> None:
    table, planted = pump_readings()
    print(f"{ROWS:,} made-up pump readings, with faults planted in them.\n", flush=True)
    run = api.detect(table, store, id="reading")
    terminal.show(run, 6, advise=store is not None)
    evidence = flagged.highest(run, None)
    reasons = dict(zip(evidence["rows"].tolist(), Reasons(run, evidence).sentences, strict=True))
    print("\nPlanted")
    for fault, rows in planted.items():
        found = [reasons.pop(row) for row in rows.tolist() if row in reasons]
        print(f"  found {len(found)} of {len(rows)} {fault}", *found[:1], sep="\n      ")
    print(f"  and flagged {len(reasons)} of the other rows")
    if store is None:
        print("\nKeep this run with: outsift demo -o demo.zarr")
        print("Try your own table:  outsift detect table.csv -o run.zarr")


def pump_readings() -> tuple["pa.Table", dict[str, np.ndarray]]:
    """The table, and the rows of each fault."""
    import pyarrow as pa

    random = np.random.default_rng(7)
    hot, unplugged = np.arange(31_200, 31_230), np.arange(40_000, 40_150)
    duty = random.choice([0.55, 0.78, 1.0], ROWS, p=[0.25, 0.45, 0.3])
    load = duty + random.normal(0, 0.035, ROWS)
    load[hot] = random.normal(0.78, 0.01, len(hot))
    ideal = [2900 * load, 120 * load, 1 + 6 * load**2, 35 + 30 * load, 1 + 2 * load]
    noise = random.normal(0, [8, 2.5, 0.12, 1.5, 0.12], (ROWS, len(COLUMNS)))
    noise[hot] *= 0.4
    values = np.column_stack(ideal) + noise

    blocked, gapped = random.choice(np.flatnonzero(duty[: hot[0]] == 1), (2, 8), replace=False)
    values[blocked, FLOW] *= random.uniform(0.55, 0.65, len(blocked))
    values[gapped, PRESSURE] *= random.uniform(1.5, 1.8, len(gapped))
    values[hot, TEMPERATURE] += 32
    values[unplugged, VIBRATION] = -999
    values[np.append(gapped, random.choice(np.arange(hot[-1] + 1, ROWS), 400)), FLOW] = np.nan

    pumps = random.integers(1, 25, ROWS)
    pumps[hot], pumps[unplugged] = 17, 4
    labels = {
        "reading": [f"R{row:05}" for row in range(ROWS)],
        "pump": [f"P-{pump:02}" for pump in pumps],
    }
    measures = dict(zip(COLUMNS, values.round(2).T, strict=True))
    planted = {
        "with a broken relation: a usual flow, but not at that speed": blocked,
        "with a placeholder, from an unplugged sensor": unplugged,
        "with a gap for the flow, and a wrong pressure": gapped,
        "in a row, from a pump whose bearing runs hot": hot,
    }
    return pa.table({**labels, **measures}), planted
