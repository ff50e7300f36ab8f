"""The two analyses that use weather, on a simulated region."""

import re
from copy import replace

import numpy as np
import pytest
from support.simulated_weather import REGION, WIND_LAG_HOURS, simulate_history, simulate_weather

from smogcast.models.errors import SmogcastError
from smogcast.models.lags import forest
from smogcast.models.lags.search import QUICK
from smogcast.models.lags.study import study
from smogcast.pipelines.analysis import analogues, lags
from smogcast.pipelines.analysis.inputs import DataSelection
from smogcast.pipelines.reports.page import ReportPage

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def quick_lag_study(monkeypatch):
    monkeypatch.setattr(forest, "TREE_COUNT", 20)
    monkeypatch.setattr(lags, "study", lambda *arguments: study(*arguments, QUICK))


def build_page(analysis_module, history):
    page = ReportPage("Test")
    analysis_module.add_sections(page, DataSelection(history, "pm10", ("a",)))
    assert not re.search(r">nan<| nan", page._repr_html_())
    return page


def remove_weather(history):
    region = replace(history.region, sites=(), nearest_site_indices=(), weather_variables=())
    return replace(history, region=region, weather=history.weather[:, :0, :0], nwp=history.nwp[:0])


def make_weather_constant(history):
    return replace(history, weather=0 * history.weather, nwp=history.nwp[:0])


def test_lags_recovers_wind_lag_and_raises_forest_score():
    weather = simulate_weather(60)
    weather[:, 0] = 10
    weather[:, 1] = 22.5 * (np.arange(len(weather)) // 2 % 16)

    page = build_page(lags, simulate_history(weather))

    for text in ("Temperature never changes", "the lags raise", "wind speed matters most"):
        assert text in page._repr_html_()
    assert page.tables["lags"].set_index("Predictor").loc["Wind speed", "Lag (h)"] == WIND_LAG_HOURS
    sector_percentages = page.tables["wind_rose"].filter(like="(%)").sum(axis=1)
    assert sector_percentages.tolist() == pytest.approx([12.5] * 8)
    assert len(page.figures) == 5


def test_lags_uses_traffic_of_another_station_without_weather():
    region = replace(REGION, measured_variables=("pm10", "traffic"))
    history = remove_weather(simulate_history(simulate_weather(40), region))
    history.readings[:, 0, 1] = np.nan
    history.readings[:, 1, 1] = np.roll(history.readings[:, 1, 1], -1)

    page = build_page(lags, history)

    assert "no wind rose" in page._repr_html_()
    assert page.tables["lags"].to_numpy().tolist() == [["traffic", "yes", 1, 1]]


def test_analogues_compares_centroid_with_nwp():
    page = build_page(analogues, simulate_history(simulate_weather(70)))
    findings = " ".join(page.findings)
    assert "for 1 of 3 weather variables: temperature" in findings
    assert "from corrected analogues" in findings
    assert len(page.figures) == 5
    similar_days = page.tables["similar_days"]
    assert (similar_days["Forecast"] - similar_days["Similar day"]).dt.days.min() > 0


def test_analogues_without_nwp_discloses_use_of_measured_weather():
    page = build_page(analogues, simulate_history(simulate_weather(70), reach=0))
    assert "measured weather stands in" in page.findings[0]


@pytest.mark.parametrize(
    ("analysis_module", "day_count", "transform_history", "expected_message"),
    [
        (lags, 20, replace, "at least 672 hours"),
        (lags, 40, remove_weather, "Add a file of measured weather"),
        (analogues, 40, replace, "at least 56 days"),
        (analogues, 70, remove_weather, "need weather"),
        (analogues, 70, make_weather_constant, "changing weather"),
    ],
)
def test_insufficient_data_error_names_requirement(analysis_module, day_count, transform_history, expected_message):
    history = transform_history(simulate_history(simulate_weather(day_count)))
    with pytest.raises(SmogcastError, match=expected_message):
        build_page(analysis_module, history)
