"""Where an export or a report may be written."""

from collections.abc import Sequence

from outsift.storage.guard import Location
from outsift.storage.output import Output
from outsift.storage.run.origin import guard_for
from outsift.stored import StoredRun


def output(run: StoredRun, location: Location, overwrite: bool) -> Output:
    """A file to write, if that loses nothing that the user has not given up."""
    return guard_for([run.store.url]).output(location, overwrite)


def folder(
    run: StoredRun, location: Location, names: Sequence[str], overwrite: bool
) -> list[Output]:
    """As `output`, for each of these files in a folder."""
    return guard_for([run.store.url]).folder(location, names, overwrite)
