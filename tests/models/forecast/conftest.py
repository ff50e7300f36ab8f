import pandas as pd
import pytest

from smogcast.models.forecast.training import train_models
from smogcast.models.hours import to_hour
from smogcast.pipelines import network
from smogcast.pipelines.demo.town import simulate_town
from smogcast.pipelines.settings import Settings


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Return the region and arrivals of 60 simulated days, and a bulletin hour with 40 days before it."""
    directory = tmp_path_factory.mktemp("world")
    end_time = pd.Timestamp("2024-03-01", tz="UTC")
    for name, table in vars(simulate_town(end_time, days=60)).items():
        table.to_parquet(directory / f"{name}.parquet")
    ((region, arrivals),) = network.load(sorted(directory.iterdir()), Settings())
    return region, arrivals, to_hour(end_time) - 20 * 24 + region.bulletin_hour


@pytest.fixture(scope="session")
def model(world):
    region, arrivals, issue_hour = world
    return next(train_models(region, arrivals, [issue_hour]))
