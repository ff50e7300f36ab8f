"""NSGA-II on integer genes, vectorised over each generation."""

from collections.abc import Callable

import numpy as np

CROSSOVER_PROBABILITY = 0.9


def compute_pareto_ranks(objectives: np.ndarray) -> np.ndarray:
    """Return each point's non-domination rank, 0 for the Pareto front. All `objectives[point, :]` are minimised."""
    is_no_worse = np.logical_and.reduce([values[:, None] <= values for values in objectives.T])
    dominates = is_no_worse & ~is_no_worse.T
    rank = np.zeros(len(objectives), int)
    is_remaining = np.ones(len(objectives), bool)
    while is_remaining.any():
        is_remaining = dominates[is_remaining].any(axis=0)
        rank[is_remaining] += 1
    return rank


def compute_crowding_distances(objectives: np.ndarray, rank: np.ndarray) -> np.ndarray:
    """Return each point's crowding distance within its `rank`; infinite for the boundary points."""
    distances = np.zeros(len(objectives))
    for values in objectives.T:
        order = np.lexsort((values, rank))
        sorted_values = values[order]
        sorted_rank = rank[order]
        first = np.searchsorted(sorted_rank, sorted_rank)
        last = np.searchsorted(sorted_rank, sorted_rank, "right") - 1
        value_range = np.maximum(sorted_values[last] - sorted_values[first], 1e-300)
        neighbour_distance = (np.roll(sorted_values, -1) - np.roll(sorted_values, 1)) / value_range
        neighbour_distance[first] = np.inf
        neighbour_distance[last] = np.inf
        distances[order] += neighbour_distance
    return distances


def evolve(
    evaluate: Callable[[np.ndarray], np.ndarray],
    lower_bounds: np.ndarray,
    upper_bounds: np.ndarray,
    population_size: int,
    generation_count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Run NSGA-II within the inclusive bounds `[gene]`.

    `evaluate` maps genes `[individual, gene]` to the objectives `[individual, objective]` to minimise.

    Returns:
        The genes and the objectives of the last generation, best first.
    """
    genes = rng.integers(lower_bounds, upper_bounds + 1, (population_size, len(lower_bounds)))
    genes, objectives = _select_survivors(genes, evaluate(genes), population_size)
    for _ in range(generation_count):
        # The population is sorted best first, so the lower index wins a binary tournament.
        first_parents, second_parents = genes[rng.integers(len(genes), size=(2, 2, population_size)).min(axis=0)]
        is_swapped = rng.random(first_parents.shape) < 0.5
        has_crossover = rng.random((population_size, 1)) < CROSSOVER_PROBABILITY
        children = np.where(is_swapped & has_crossover, second_parents, first_parents)
        children = _mutate_genes(children, lower_bounds, upper_bounds, rng)
        genes, objectives = _select_survivors(
            np.vstack([genes, children]), np.vstack([objectives, evaluate(children)]), population_size
        )
    return genes, objectives


def _mutate_genes(
    genes: np.ndarray, lower_bounds: np.ndarray, upper_bounds: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Change 1.5 genes of each individual on average: half by a small step, and half to a random value."""
    stepped = np.clip(genes + rng.choice([-2, -1, -1, 1, 1, 2], genes.shape), lower_bounds, upper_bounds)
    resampled = rng.integers(lower_bounds, upper_bounds + 1, genes.shape)
    draw = rng.random(genes.shape) * genes.shape[1]
    return np.where(draw < 0.75, stepped, np.where(draw < 1.5, resampled, genes))


def _select_survivors(genes: np.ndarray, objectives: np.ndarray, population_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the genes and objectives of the best individuals, by rank and then by crowding distance."""
    # Individuals that differ only in inactive genes would fill the population with duplicates.
    _, unique_rows = np.unique(np.ascontiguousarray(objectives).view(f"V{objectives[0].nbytes}"), return_index=True)
    genes = genes[unique_rows]
    objectives = objectives[unique_rows]
    rank = compute_pareto_ranks(objectives)
    survivors = np.lexsort((-compute_crowding_distances(objectives, rank), rank))[:population_size]
    return genes[survivors], objectives[survivors]
