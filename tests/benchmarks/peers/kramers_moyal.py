"""Drift and diffusion against kramersmoyal, which is asked for only those two orders, on as few bins as ours."""

from functools import partial

import numpy as np
from kramersmoyal import km
from support.processes import make_diffusion_matrix, simulate_ornstein_uhlenbeck

from smogcast.models.kramers_moyal.langevin import linearise_coefficients
from smogcast.models.kramers_moyal.moments import ConditionalMoments, Grid, estimate

RATE = 0.2
POWERS = {1: [[0], [1], [2]], 2: [[0, 0], [1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]}


def run_kramersmoyal(series):
    size = series.shape[1]
    return km(series, bins=[30 // size] * size, powers=POWERS[size], bw=0.3)


def check_agreement(ours, peer):
    """Check the first variable: its mean D2 is within 3% of the peer's, and its decay error at most 3% larger."""
    slopes, diffusion = linearise_coefficients(ours)
    (density, drift, *rest), axes = peer
    x = np.meshgrid(*axes, indexing="ij")[0]
    slope = np.polyfit(x.ravel(), drift.ravel(), 1, w=np.sqrt(density.clip(0)).ravel())[0]
    mean = np.average(rest[len(axes) - 1], weights=density.clip(0))
    error, peer_error = np.abs(np.array([slopes[0, 0], slope]) / np.expm1(-RATE) - 1)
    return abs(diffusion[0, 0] / mean - 1) < 0.03 and error < peer_error + 0.03


def generate_cases():
    for diffusion in (np.eye(1), make_diffusion_matrix(0.5, 1, 0.5)):
        for power in range(4, 8):
            series = simulate_ornstein_uhlenbeck(10**power, RATE, diffusion, seed=power)
            name = f"Kramers-Moyal, {len(diffusion)}-D, {len(series):,} points"
            yield name, partial(estimate, series), partial(run_kramersmoyal, series), check_agreement, 2

    series = simulate_ornstein_uhlenbeck(5 * 8766, RATE, make_diffusion_matrix(0.5, 1, 0.5))
    past = ConditionalMoments.of(series[:-1], Grid.from_series(series[:-1]))

    def add_one_hour():
        return (past + ConditionalMoments.of(series[-2:], past.grid)).coefficients

    yield (
        "Kramers-Moyal, 2-D, one more hour after five years",
        add_one_hour,
        partial(run_kramersmoyal, series),
        check_agreement,
        100,
    )
