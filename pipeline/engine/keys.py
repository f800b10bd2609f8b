"""Short names that change whenever any of the values behind them does."""

import dataclasses
import hashlib
import json
from typing import Any

import numpy as np

from outsift.storage.run.group import Group


def token(*values: Any) -> str:
    """Of JSON values, arrays, stored groups, and the fields that dataclasses compare."""
    text = json.dumps(values, default=_as_json)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _as_json(value: Any) -> Any:
    if isinstance(value, Group):
        # A stage's name already says what is in it, and the store can be moved.
        return value.url[max(value.url.rfind("/stages/"), value.url.rfind("/results/")) :]
    if dataclasses.is_dataclass(value):
        return [getattr(value, f.name) for f in dataclasses.fields(value) if f.compare]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    from dask.base import tokenize

    return tokenize(value)  # an object of the user's, such as a clusterer
