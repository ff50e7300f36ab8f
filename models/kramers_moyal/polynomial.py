"""The quadratic surface that is fitted to each coefficient (the paper's Equation 11)."""

from functools import cache

import numpy as np

BIVARIATE_TERMS = ("1", "x1", "x2", "x1²", "x1·x2", "x2²")
UNIVARIATE_TERMS = ("1", "x1", "x1²")
"""The terms with two variables, and with one."""


@cache
def get_upper_triangle_indices(size: int) -> tuple[np.ndarray, ...]:
    """Return the rows and columns of the distinct entries of a symmetric matrix."""
    return np.triu_indices(size)


@cache
def get_symmetric_indices(size: int) -> np.ndarray:
    """Return indices `[size, size]` that expand the distinct entries of a symmetric matrix to the full matrix."""
    rows, columns = get_upper_triangle_indices(size)
    index = np.empty((size, size), int)
    index[rows, columns] = index[columns, rows] = np.arange(len(rows))
    return index


def compute_pairwise_products(vectors: np.ndarray) -> np.ndarray:
    """Return the distinct entries of the outer product of each of `vectors[..., size]` with itself."""
    rows, columns = get_upper_triangle_indices(vectors.shape[-1])
    return vectors[..., rows] * vectors[..., columns]


def compute_quadratic_terms(points: np.ndarray) -> np.ndarray:
    """Return the monomials `[..., term]` of degree 0 to 2 at `points[..., variable]`."""
    return compute_pairwise_products(np.concatenate([np.ones_like(points[..., :1]), points], axis=-1))
