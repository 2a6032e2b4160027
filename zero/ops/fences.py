"""Tell a feature's outliers from its ordinary values, by the gaps between the most extreme values that it has had.

A glitch or a sentinel lies far from everything else. A rare signal does too, but it takes several values and they
recur. So a few extremes are kept on each side, each value at most twice, and the narrowest half of them is the core
(Rousseeuw 1984). What fills all the places of one side belongs to the core, however far out it lies.
"""

import numpy as np

PLACES, REPEATS = 4, 2  # on each side, and for one value
FENCE_WIDTHS = 10.0  # an outlier lies this many times the core's width outside it
EMPTY = float(np.finfo(np.float32).max)


def merged_extremes(extremes: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The rising `extremes` [2 * PLACES, features], with `rows` taken in. Unused places come last and are EMPTY."""
    values = np.sort(np.concatenate([extremes, rows]), 0)
    values[REPEATS:][values[REPEATS:] == values[:-REPEATS]] = EMPTY
    values.sort(0)
    place, skipped = np.arange(2 * PLACES)[:, None], np.maximum((values < EMPTY).sum(0) - 2 * PLACES, 0)
    return np.take_along_axis(values, place + (place >= PLACES) * skipped, 0)


def fences(extremes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each feature, the values below and above which it has outliers. A constant one has none."""
    count, features = (extremes < EMPTY).sum(0), np.arange(extremes.shape[1])
    last = np.arange(PLACES)[:, None] + count // 2
    widths = extremes[last, features] - extremes[:PLACES]
    widths[(last >= count) | (widths == 0)] = np.inf
    first = widths.argmin(0)
    margin = FENCE_WIDTHS * widths[first, features]
    return extremes[first, features] - margin, extremes[last[first, features], features] + margin
