"""Linear regressions on lagged powers of hourly series: Equations 1 to 3 of the lagged-forest paper."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

EXCLUDED_LAG = -1
"""The lag of a predictor that is excluded from the model."""
RIDGE_PENALTY = 1e-8
"""Per row of standardised columns; it only keeps constant and repeated columns from making a fit singular."""


def apply_lags(predictors: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Delay each column of `predictors[hour, predictor]` by its lag, padding with NaN. `EXCLUDED_LAG` counts as 0."""
    source_rows = np.arange(len(predictors))[:, None] - np.maximum(lags, 0)
    return np.where(source_rows >= 0, np.take_along_axis(predictors, np.maximum(source_rows, 0), 0), np.nan)


def build_design_matrix(predictors: np.ndarray, rows: np.ndarray, max_lag: int, max_exponent: int = 1) -> np.ndarray:
    """Return standardised powers `[row, predictor, exponent - 1, lag]` at the hours `rows`. A gap becomes 0."""
    scaled = predictors / np.fmax.reduce(np.abs(predictors), axis=0, initial=1e-300)
    powers = np.cumprod(np.repeat(scaled[..., None], max_exponent, axis=-1), axis=-1, dtype=float)
    is_present = ~np.isnan(powers)
    count = np.maximum(is_present.sum(axis=0), 1)
    centred = np.where(is_present, powers - np.nansum(powers, axis=0) / count, 0)
    standardised = centred / np.maximum(np.sqrt((centred**2).sum(axis=0) / count), 1e-9)
    padded = np.pad(standardised, ((max_lag, 0), (0, 0), (0, 0)))
    return sliding_window_view(padded, max_lag + 1, axis=0)[..., ::-1][rows]


@dataclass(frozen=True)
class Folds:
    """Per-fold Gram matrices, from which any candidate is cross-validated without a pass over the rows.

    Attributes:
        shape: The numbers of predictors, exponents and lags.
        gram: `[column, column, fold]`: for the design matrix, then a zero column, the intercept and the target.
    """

    shape: tuple[int, int, int]
    gram: np.ndarray

    @classmethod
    def from_series(
        cls,
        predictors: np.ndarray,
        target: np.ndarray,
        rows: np.ndarray,
        max_lag: int,
        max_exponent: int,
        fold_count: int,
    ) -> Folds:
        """Split the hours `rows`, at which `target` must be present, into `fold_count` contiguous folds."""
        terms = build_design_matrix(predictors, rows, max_lag, max_exponent).reshape(len(rows), -1)
        values = target[rows].astype(float)
        standardised = (values - values.mean()) / values.std()
        table = np.column_stack([terms, np.zeros(len(rows)), np.ones(len(rows)), standardised])
        grams = np.stack([block.T @ block for block in np.array_split(table, fold_count)], axis=-1)
        return cls((predictors.shape[1], max_exponent, max_lag + 1), grams)

    def error(self, lags: np.ndarray, exponents: np.ndarray) -> np.ndarray:
        """Return the cross-validated 1 - R² of Equation 3 for `lags` and `exponents`, both `[candidate, predictor]`."""
        zero_column, intercept_column, target_column = range(len(self.gram) - 3, len(self.gram))
        term_columns = np.ravel_multi_index((np.arange(self.shape[0]), exponents - 1, np.maximum(lags, 0)), self.shape)
        term_columns = np.where(lags == EXCLUDED_LAG, zero_column, term_columns)
        columns = np.column_stack([term_columns, np.tile([intercept_column, target_column], (len(lags), 1))])
        held_out = np.moveaxis(self.gram[columns[:, :, None], columns[:, None, :]], -1, 1)
        training = held_out.sum(axis=1, keepdims=True) - held_out
        row_count = self.gram[intercept_column, intercept_column].sum()
        ridge = RIDGE_PENALTY * row_count * np.eye(columns.shape[1] - 1)
        coefficients = np.linalg.solve(training[..., :-1, :-1] + ridge, training[..., :-1, -1:])
        residual_weights = np.concatenate([coefficients, np.full_like(coefficients[..., :1, :], -1)], axis=-2)
        return (residual_weights * (held_out @ residual_weights)).sum(axis=(1, 2, 3)) / row_count


def all_lags(predictors: np.ndarray, target: np.ndarray, rows: np.ndarray, max_lag: int, fold_count: int) -> np.ndarray:
    """Return cross-validated estimates `[row]` from all lags of all predictors (Equation 1), in contiguous folds."""
    terms = np.column_stack([build_design_matrix(predictors, rows, max_lag).reshape(len(rows), -1), np.ones(len(rows))])
    gram = terms.T @ terms + RIDGE_PENALTY * len(rows) * np.eye(terms.shape[1])
    moment = terms.T @ target[rows]
    blocks = zip(np.array_split(terms, fold_count), np.array_split(target[rows], fold_count), strict=True)
    return np.concatenate([x @ np.linalg.solve(gram - x.T @ x, moment - x.T @ y) for x, y in blocks])
