"""`run_analysis` as a Python function."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support.processes import make_network, simulate_ornstein_uhlenbeck

from smogcast.models.errors import InputError, NotFoundError
from smogcast.models.hours import to_time
from smogcast.pipelines.analysis.run import run_analysis

REGION, ARRIVALS = make_network(100 + simulate_ornstein_uhlenbeck(400, 0.1, 9 * np.eye(3)))


def test_result_holds_tables_and_figures_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run_analysis("eof", [(REGION, ARRIVALS)], pollutant="no2", stations=["town2", "town0"])

    assert list(tmp_path.iterdir()) == []
    assert result.findings[0].startswith("The first mode holds")
    assert result.tables["modes"]["station"].tolist() == ["town2", "town0"]
    assert result.tables["components"]["time"].iloc[-1] == to_time(int(ARRIVALS.readings["hour"].max()))
    assert isinstance(result.figures["spectrum"], Figure)

    result.write_files(tmp_path)
    assert {path.stem for path in tmp_path.glob("*.png")} == result.figures.keys()
    assert {path.stem: list(pd.read_csv(path)) for path in tmp_path.glob("*.csv")} == {
        name: list(table) for name, table in result.tables.items()
    }


@pytest.mark.parametrize(
    ("method", "options", "expected_error", "expected_message"),
    [
        ("pca", {}, InputError, "Choose from km, eof, distribution, lags, analogues"),
        ("eof", {}, NotFoundError, "no usable pm10"),
        ("eof", {"stations": "town0, city"}, NotFoundError, "no station 'city'"),
        ("eof", {"start": "May"}, InputError, 'start="May" is not a date'),
        ("eof", {"start": date(2100, 1, 1)}, InputError, "Choose `start` and `end`"),
        ("eof", {"start": "2021-02-01", "end": pd.Timestamp("2021-01-01")}, InputError, 'after end="2021-01-01"'),
    ],
)
def test_invalid_argument_raises_typed_error(method, options, expected_error, expected_message):
    with pytest.raises(expected_error, match=expected_message):
        run_analysis(method, [(REGION, ARRIVALS)], **options)


@pytest.mark.parametrize("method", ["eof", "lags"])
def test_empty_network_is_rejected(method):
    with pytest.raises(InputError, match="no readings"):
        run_analysis(method, [])
