"""How much of an anomaly is left after each lead: the factors of damped persistence."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from climate_vit.console import progress
from climate_vit.data.assembly.dataset import GriddedDataset
from climate_vit.data.assembly.passes import Advance, counting, divided
from climate_vit.data.assembly.stored_maps import BLOCK_CELLS
from climate_vit.verify.areas import cell_weights
from climate_vit.verify.climatology.means import Climatology

_SPAN_CELLS = 2**26


def damping_factors(
    dataset: GriddedDataset, climatology: Climatology, times: np.ndarray, leads: np.ndarray
) -> np.ndarray:
    """(lead, channel): the least-squares slope of an anomaly on the one a lead earlier.

    It is fitted to the pairs among the sorted `times`, weighted by area, and is NaN without any.
    """
    cells = len(dataset.channels) * dataset.grid.size
    # A span reads again the longest lead before it, so it is many times longer than that.
    overlap = int(np.searchsorted(times, times[0] + leads[-1])) if len(times) else 0
    length = max(_SPAN_CELLS // cells, 16 * overlap, 1)
    spans = [times[first : first + length] for first in range(0, len(times), length)]
    job = partial(_sums, dataset, climatology, times, leads)
    zero = np.zeros((2, len(leads), len(dataset.channels)))
    with (
        divided(job, len(times) * cells) as summing,
        progress("Damped persistence", len(times)) as show,
    ):
        products, squares = sum(summing.results(spans, counting(show)), zero)
    has_pairs = np.array([np.isin(times - lead, times).any() for lead in leads])
    slopes = np.divide(products, squares, out=np.zeros_like(squares), where=squares > 0)
    return np.where(has_pairs[:, None], slopes, np.nan)


def _sums(
    dataset: GriddedDataset,
    climatology: Climatology,
    times: np.ndarray,
    leads: np.ndarray,
    span: np.ndarray,
    advance: Advance,
) -> np.ndarray:
    """(product or square, lead, channel), of the pairs whose later time is in the span."""
    weights, sums = cell_weights(dataset.grid), np.zeros((2, len(leads), len(dataset.channels)))
    recent: dict[int, np.ndarray] = {}
    needed = times[(span[0] - leads[-1] <= times) & (times <= span[-1])]
    for time, anomaly in _anomalies(dataset, climatology, needed):
        recent = {t: each for t, each in recent.items() if t >= time - leads[-1]} | {time: anomaly}
        if time < span[0]:
            continue
        for row, lead in enumerate(leads.tolist()):
            if (earlier := recent.get(time - lead)) is not None:
                both = np.isfinite(earlier + anomaly)
                sums[0, row] += np.where(both, earlier * anomaly, 0) @ weights
                sums[1, row] += np.where(both, earlier * earlier, 0) @ weights
        advance(1)
    return sums


def _anomalies(
    dataset: GriddedDataset, climatology: Climatology, times: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Each time, with its (channel, cell) anomaly."""
    count = max(BLOCK_CELLS // (len(dataset.channels) * dataset.grid.size), 1)
    for first in range(0, len(times), count):
        some = times[first : first + count]
        anomalies = dataset.read(some) - climatology.at(some)
        yield from zip(some.tolist(), anomalies.reshape(*anomalies.shape[:2], -1), strict=True)
