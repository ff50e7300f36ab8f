"""Modes and principal components of a `[time, station]` table that may have gaps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..errors import InputError
from .factors import Factors, compute_eigenpairs

_CHUNK_ROWS = 2048
"""Rows processed at once, so that a large table is never copied whole."""
_MIN_SINGLE_PRECISION_STATIONS = 256
"""From this many stations, leading modes use single-precision products: twice as fast, and accurate to 1e-6."""


@dataclass(frozen=True)
class Decomposition:
    """A table expressed as `mean + components @ patterns.T`.

    Attributes:
        mean: `[station]`.
        variances: `[station]` all eigenvalues, largest first, even if only the leading modes are kept.
        patterns: `[station, mode]`, orthonormal.
        components: `[time, mode]`; NaN where no station reported.
        factors: The model that estimates a missing value from the other stations.
    """

    mean: np.ndarray
    variances: np.ndarray
    patterns: np.ndarray
    components: np.ndarray
    factors: Factors

    @cached_property
    def explained(self) -> np.ndarray:
        """Each mode's fraction of the variance."""
        return self.variances / self.variances.sum()

    def reconstruct(self, modes: int) -> np.ndarray:
        """Return the table `[time, station]` from the first `modes` terms of Equation 4.8."""
        return self.mean + self.components[:, :modes] @ self.patterns[:, :modes].T


def decompose(table: np.ndarray, modes: int | None = None, *, centre: bool = True) -> Decomposition:
    """Decompose `table` into empirical orthogonal functions.

    Each covariance uses the times at which both stations reported. Gaps are filled from the modes before projection.

    Args:
        table: `[time, station]`, with NaN in gaps.
        modes: The number of leading modes to keep; by default all.
        centre: Whether to subtract each station's mean. Otherwise the mean dominates the first mode.

    Raises:
        InputError: If `table` is smaller than 2 by 2, is constant, or has a column with fewer than two values.
    """
    table = np.asarray(table)
    if table.ndim != 2 or min(table.shape) < 2:
        raise InputError(f"EOFs need a table of at least two times by two stations, but its shape is {table.shape}.")
    chunks = [table[start : start + _CHUNK_ROWS] for start in range(0, len(table), _CHUNK_ROWS)]
    mean, chunk_has_gaps = _compute_mean(chunks)
    if not centre:
        mean *= 0
    dtype = np.float32 if modes and len(mean) >= _MIN_SINGLE_PRECISION_STATIONS else np.float64
    covariance = _compute_covariance(chunks, chunk_has_gaps, mean, centre, dtype)
    if not covariance.diagonal().max() > 1e-24 * (mean**2).max():
        raise InputError("Every series is constant, so there are no EOFs. Choose data that vary.")
    variances, patterns = compute_eigenpairs(covariance)
    factors = Factors.from_eigenpairs(variances, patterns, covariance.diagonal())
    patterns = patterns[:, :modes].copy()
    components = [
        factors.fill_gaps(chunk - mean) @ patterns if has_gaps else chunk @ patterns - mean @ patterns
        for chunk, has_gaps in zip(chunks, chunk_has_gaps, strict=True)
    ]
    return Decomposition(mean, variances, patterns, np.concatenate(components), factors)


def _compute_mean(chunks: list[np.ndarray]) -> tuple[np.ndarray, list[bool]]:
    """Return each station's mean, and whether each chunk contains NaN."""
    total = 0
    count = 0
    chunk_has_gaps = []
    for chunk in chunks:
        chunk_total = chunk.sum(axis=0, dtype=float)
        has_gaps = bool(np.isnan(chunk_total).any())
        chunk_has_gaps.append(has_gaps)
        total += np.nansum(chunk, axis=0, dtype=float) if has_gaps else chunk_total
        count += (~np.isnan(chunk)).sum(axis=0) if has_gaps else len(chunk)
    if np.min(count) < 2:
        raise InputError(f"Column {np.argmin(count)} has fewer than two values. Exclude that station.")
    return np.divide(total, count), chunk_has_gaps


def _compute_covariance(
    chunks: list[np.ndarray], chunk_has_gaps: list[bool], mean: np.ndarray, is_centred: bool, dtype: type
) -> np.ndarray:
    """Return the pairwise covariance `[station, station]` about `mean`, with the products computed in `dtype`."""
    products, pair_count = np.zeros((2, len(mean), len(mean)))
    for chunk, has_gaps in zip(chunks, chunk_has_gaps, strict=True):
        anomaly = np.subtract(chunk, mean, out=np.empty(chunk.shape, dtype))
        if has_gaps:
            is_missing = np.isnan(anomaly)
            anomaly[is_missing] = 0
            presence = (~is_missing).astype(np.float32)
            pair_count += presence.T @ presence
        else:
            pair_count += len(chunk)
        products += anomaly.T @ anomaly
    degrees_of_freedom = pair_count - 1 if is_centred else pair_count
    return products / np.maximum(degrees_of_freedom, 1)
