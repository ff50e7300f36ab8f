"""What the draft and the public page say of entries that are made up here."""

from datetime import date

import pytest

from smogcast.models.alerts.assessment import Outcome
from smogcast.models.alerts.rules import Threshold
from smogcast.models.bulletins.records import Bulletin, BulletinEntry, ThresholdProbability, ZoneGuidance
from smogcast.pipelines.bulletins.discussion import generate_discussion
from smogcast.pipelines.bulletins.release import create_public_bulletin
from smogcast.pipelines.bulletins.wording import describe_borderline

DAY = date(2019, 7, 27)
LIMIT = Threshold("limit", "pm10", "limit", 50.0, "day")


def create_entry(zone, pollutant, value):
    guidance = ZoneGuidance(zone, pollutant, DAY, "hour")
    if value is None:
        return BulletinEntry(guidance, "guidance", "unknown", None, None, {})
    return BulletinEntry(guidance, "guidance", "clear", None, value, {"eaqi": 4})


def test_highest_zone_has_the_highest_value_among_equal_indices():
    entries = (create_entry("A", "o3", 132), create_entry("B", "o3", 140), create_entry("C", "o3", 125))
    bulletin = Bulletin(DAY, 1, 0, "signer", 1, False, "eaqi", entries, {})
    assert [day.zone for day in create_public_bulletin(bulletin, DAY).highest] == ["B"]


def test_discussion_names_the_missing_pollutant_of_a_zone_that_has_another():
    entries = [create_entry("A", "o3", 100), create_entry("A", "no2", None), create_entry("B", "o3", None)]
    assert generate_discussion(entries, "en") == (
        "Saturday 27 July. There is no complete forecast for B. There is no complete NO2 forecast for A."
    )


@pytest.mark.parametrize(
    ("value", "probability", "expected"),
    [(54, 0.43, "43% chance above 50"), (48, 0.55, "55% chance above 50"), (54, 0.6, ""), (50.4, 0.43, "")],
)
def test_chance_is_given_where_value_and_level_disagree(value, probability, expected):
    is_expected = probability > 0.5
    outcome = Outcome.EXPECTED if is_expected else Outcome.NOT_EXPECTED
    level, threshold = ("limit", LIMIT) if is_expected else ("clear", None)
    probabilities = (ThresholdProbability(LIMIT, probability, outcome, "", True),)
    guidance = ZoneGuidance("A", "pm10", DAY, "day", level, threshold, probabilities, value=value)
    assert describe_borderline(guidance) == expected
