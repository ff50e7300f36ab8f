import pytest

from smogcast.pipelines.text import format_probability


@pytest.mark.parametrize(
    ("probability", "expected"),
    [(0, "<0.1%"), (0.001, "0.1%"), (0.009, "0.9%"), (0.01, "1%"), (0.5, "50%"), (0.995, ">99%"), (None, "")],
)
def test_probability_is_shown_to_a_tenth_below_one_percent(probability, expected):
    assert format_probability(probability) == expected
