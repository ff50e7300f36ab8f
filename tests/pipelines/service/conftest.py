from copy import replace

import pytest
from support.service_harness import HOUR, START_TIME, ServiceHarness


@pytest.fixture(scope="session")
def fortnight(town):
    """Two stations with 14 days of history, which is enough to train on. Modify only copies of its tables."""
    is_selected = (town.readings["time"] >= START_TIME - 14 * 24 * HOUR) & town.readings["station"].isin(
        ["market", "works"]
    )
    return replace(town, readings=town.readings[is_selected])


@pytest.fixture(scope="session")
def trained_template(fortnight, tmp_path_factory):
    harness = ServiceHarness(tmp_path_factory.mktemp("trained"), fortnight)
    harness.run_tick(START_TIME)
    return harness


@pytest.fixture
def trained_service(trained_template, tmp_path):
    """A service in `fortnight` after its tick at `START_TIME`, with the model that this tick trained."""
    harness = ServiceHarness(tmp_path / "trained", trained_template.town)
    harness.copy_state_from(trained_template)
    return harness
