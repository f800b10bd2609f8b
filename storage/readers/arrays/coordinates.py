"""A digest by which a coordinate is recognised again."""

import hashlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

_END_VALUES = 1 << 15  # A long coordinate is known by this many values at each end.


def coordinate_digest(read: Callable[[slice], Any], length: int) -> str:
    """The same for equal values, whichever type or unit of time holds them."""
    head = min(length, _END_VALUES)
    digest = hashlib.sha256()
    for end in (slice(0, head), slice(max(head, length - _END_VALUES), length)):
        if end.stop > end.start:
            digest.update(_canonical(np.asarray(read(end))))
    return digest.hexdigest()[:16]


def _canonical(values: np.ndarray) -> bytes:
    if (kind := values.dtype.kind) in "Mm":
        return values.astype(f"<{kind}8[us]").tobytes()
    if kind in "biuf":
        return np.where(values == values, values, math.nan).astype("<f8").tobytes()
    texts = (v.decode(errors="replace") if isinstance(v, bytes) else v for v in values.tolist())
    return repr(list(map(str, texts))).encode()
