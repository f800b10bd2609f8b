"""Why a flagged row stands out."""

import numpy as np

from outsift.workers.explain.reasons import Ordinary
from outsift.workers.prepare.encoder import Encoder


def explain(
    encoder: Encoder, ordinary: np.ndarray, numbers: np.ndarray, kinds: np.ndarray
) -> dict[str, np.ndarray]:
    """What a run stores about the causes of (n, d) flagged rows, with one entry for each row.

    `ordinary` holds the numbers of sampled rows that do not stand out. No row affects another's.
    """
    points, usual = (encoder.encode(rows, np.dtype(float)).points for rows in (numbers, ordinary))
    found = Ordinary(usual, encoder).explain(points, points, np.ones(len(points), bool))
    return {
        "columns": np.where(found.columns < 0, -1, encoder.used[found.columns]),
        "usual": found.usual,
    }
