"""Options that say where and how the work is done. `outsift.settings` explains the metadata."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How the work is done. None of these changes which rows are flagged."""

    workers: int | None = field(
        default=None,
        metadata={"help": "Start a local cluster of this many processes.", "min": 1},
    )
    memory_limit: str | None = field(
        default=None, metadata={"help": "Memory for each worker, such as 2GB."}
    )
    chunk_rows: int | None = field(
        default=None,
        metadata={
            "help": "Rows in a block or tile.  [default: fitted to memory]",
            "min": 16,
            "max": 2**28,
        },
    )
    scheduler: str | None = field(
        default=None, metadata={"help": "Address of a running Dask scheduler."}
    )
    scheduler_file: str | None = field(
        default=None, metadata={"help": "Scheduler file of a running Dask cluster."}
    )
    dashboard: bool = field(
        default=False, metadata={"help": "Serve Dask's dashboard, whatever the run's size."}
    )
    performance_report: str | None = field(
        default=None, metadata={"help": "Save Dask's performance report to this HTML file."}
    )
    overwrite: bool = field(
        default=False, metadata={"help": "Replace a finished run, reusing what still applies."}
    )
    dry_run: bool = field(
        default=False, metadata={"help": "Give the plan: rows, tiles, memory and scratch space."}
    )
    quiet: bool = field(default=False, metadata={"help": "Print no progress."})


@dataclass(frozen=True)
class Resources:
    threads: int  # in all
    threads_per_worker: int
    memory: int  # bytes for each worker
