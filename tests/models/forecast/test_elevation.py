import numpy as np
import pytest

from smogcast.models.core.horizon import HORIZON_HOURS
from smogcast.models.forecast.elevation import MAX_EXCESS, compute_elevation, compute_tail_factor

BASELINE = np.full((HORIZON_HOURS, 1, 1), 3.0)


@pytest.mark.parametrize(
    ("median", "recent_level", "expected"),
    [(3, 3, 0), (1, 1, 0), (4.2, 3, 0.5), (4.2, 4.2, 1), (4.2, np.nan, 0.5), (9, 9, MAX_EXCESS)],
)
def test_only_a_high_forecast_or_a_high_last_day_is_elevated(median, recent_level, expected):
    elevation = compute_elevation(np.full_like(BASELINE, median), np.array([[recent_level]]), BASELINE)
    assert elevation[24].item() == pytest.approx(expected)


def test_tail_is_shorter_above_a_higher_decile_but_never_vanishes():
    ninth_deciles = np.linspace(0, 10, HORIZON_HOURS).reshape(BASELINE.shape)
    factors = compute_tail_factor(ninth_deciles, BASELINE).ravel()
    assert (np.diff(factors) <= 0).all()
    assert factors[0] > 1 > factors[-1] > 0.5
