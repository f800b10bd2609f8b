"""A finished run in words."""

import json

from outsift.run import Run


def show(run: Run, top: int, as_json: bool) -> None:
    summary = run.summary
    if as_json:
        print(json.dumps(summary))
        return
    print("columns ", ", ".join(summary["columns"]))
    for name, count in summary["counts"].items():
        print(f"{name:<11}{count:,}")
