"""Cut-offs that need no outlier share."""

import numpy as np


def fence(values: np.ndarray, share: float = 0.0005) -> float:
    """The value that about `share` of the rows would exceed if the sample held no outliers."""
    positive = values[values > 0]
    if not len(positive):
        return 0.0
    low, high = np.log(np.quantile(positive, [0.9, 0.98]))
    return float(np.exp(high + max((high - low) * np.log(0.02 / share) / np.log(5), np.log(1.5))))
