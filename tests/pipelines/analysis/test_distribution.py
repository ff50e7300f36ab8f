import numpy as np
import pytest
from scipy import stats

from smogcast.models.core.history import History
from smogcast.models.core.region import Region, Station
from smogcast.pipelines.analysis import distribution
from smogcast.pipelines.analysis.inputs import DataSelection
from smogcast.pipelines.reports.page import ReportPage


@pytest.mark.filterwarnings("error")
def test_recovers_q_flags_bimodal_station_and_excludes_negative_station(tmp_path):
    rng = np.random.default_rng(0)
    hour_count = 9000
    heavy_tailed = stats.betaprime(2, 3, scale=30).rvs(hour_count, random_state=rng)
    bimodal = np.where(rng.random(hour_count) < 0.3, rng.exponential(5, hour_count), rng.normal(70, 12, hour_count))
    negative = -rng.random(hour_count)
    readings = np.stack([heavy_tailed, bimodal, negative], axis=1)[..., None]
    region = Region("town", (Station("kerb", type="traffic"), Station("hill"), Station("faulty")), ("o3",), ("o3",))
    history = History(region, 0, hour_count, readings, np.empty(0), np.empty(0))
    page = ReportPage("Test")

    distribution.add_sections(page, DataSelection(history, "o3", region.station_ids))

    html = page.write_files(tmp_path).read_text("utf-8")
    assert "more than one peak at hill." in html
    assert "faulty is left out" in html
    assert ">nan<" not in html
    assert page.tables["parameters"]["q"][0] == pytest.approx(1.2, abs=0.02)
    assert len(page.figures) == 6
