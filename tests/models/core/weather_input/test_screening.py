"""Faults injected into simulated weather, through the Clean step."""

from copy import replace
from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

from smogcast.models.core import quality_control
from smogcast.models.core.arrivals import ARRIVAL_DTYPE, Arrivals
from smogcast.models.core.issue import create_issue
from smogcast.models.core.quality_control import NWP_LOOKBACK_HOURS
from smogcast.models.core.region import Region, Station
from smogcast.models.core.weather_input.faults import Cause
from smogcast.models.forecast import synthetic_nwp
from smogcast.state.codec import decode_msgpack, encode_msgpack

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

VARIABLES = "humidity", "precipitation", "pressure", "radiation", "temperature", "wind_direction", "wind_speed"
REGION = Region("town", (Station("a"),), ("pm10",), ("pm10",), ("mast",), (0,), VARIABLES)
START = 24 * 19_000
ONSET = START + 24 * 12
END = ONSET + 24 * 30
NO_ROWS = np.zeros(0, ARRIVAL_DTYPE)


def generate_noise(random, hour_count, memory_hours):
    decay = np.exp(-1 / memory_hours)
    white = random.standard_normal((hour_count + 100, len(VARIABLES)))
    return lfilter([np.sqrt(1 - decay**2)], [1, -decay], white, axis=0)[100:]


def to_weather(noise, hours):
    sun = np.maximum(np.sin((hours % 24 - 6) / 12 * np.pi), 0).round(6)
    columns = [
        np.clip(72 + 10 * noise[:, 0] - 12 * sun, 10, 100),
        np.maximum(noise[:, 1] - 1.3, 0),
        1012 + 7 * noise[:, 2],
        400 * sun * np.exp(0.25 * noise[:, 3]),
        9 + 3 * noise[:, 4] + 5 * sun,
        (240 + 70 * noise[:, 5]) % 360,
        3.5 * np.exp(0.35 * noise[:, 6]),
    ]
    return np.column_stack(columns).round(1)


def to_rows(values, hours, run=0):
    rows = np.zeros(values.shape, ARRIVAL_DTYPE)
    rows["hour"] = hours[:, None]
    rows["variable"] = np.arange(len(VARIABLES))
    rows["value"] = values
    rows["run"] = run
    rows["seen"] = run + 4 if run else hours[:, None] + 1
    return rows.ravel()


@cache
def simulate_arrivals(run_hours=84):
    """Return hourly measurements, and a run every 12 hours that arrives 4 hours later."""
    random = np.random.default_rng(3)
    hours = np.arange(START, END + run_hours)
    noise = generate_noise(random, len(hours), 24)
    runs = []
    for run in range(START, END, 12):
        leads = slice(run - START, run - START + run_hours)
        values = to_weather(noise[leads] + 0.35 * generate_noise(random, run_hours, 8), hours[leads])
        runs.append(to_rows(values, hours[leads], run))
    return Arrivals(NO_ROWS, to_rows(to_weather(noise, hours), hours), np.concatenate(runs))


def inject_fault(arrivals, part, variable, convert, start=ONSET, stop=END):
    rows = getattr(arrivals, part).copy()
    is_affected = (rows["seen"] > start) & (rows["seen"] <= stop)
    if variable:
        is_affected &= rows["variable"] == VARIABLES.index(variable)
    rows["value"][is_affected] = convert(rows["value"][is_affected])
    return replace(arrivals, **{part: rows})


@cache
def get_state_at_onset():
    return create_issue(None, REGION, simulate_arrivals(), ONSET, "warmup")[0]


def observe_hours(arrivals, hours, state=None):
    """Return the `InputWindow` for each of `hours`."""
    inputs = []
    for hour in hours:
        state, issue = create_issue(state, REGION, arrivals, hour, "warmup")
        inputs.append(issue.inputs)
    return inputs


def list_faults(input_window):
    return [(fault.source, fault.variable, fault.cause) for fault in input_window.weather_report.faults]


def test_valid_weather_with_a_steady_bias_is_accepted():
    arrivals = inject_fault(simulate_arrivals(), "nwp", "wind_speed", lambda speed: 2.5 * speed, start=0)
    arrivals = inject_fault(arrivals, "nwp", "pressure", lambda pressure: pressure - 60, start=0)
    for input_window in observe_hours(arrivals, range(START + 5, END, 96)):
        assert not input_window.weather_report.rejected_runs
        assert not input_window.weather_report.measured_causes.any()


def test_biased_real_runs_are_accepted_after_synthetic_runs():
    arrivals = inject_fault(simulate_arrivals(), "nwp", "pressure", lambda pressure: pressure + 45)
    arrivals, _ = synthetic_nwp.add_synthetic_nwp(
        REGION, replace(arrivals, nwp=arrivals.select_by_arrival(ONSET, END).nwp)
    )
    for input_window in observe_hours(arrivals, [ONSET + 4, ONSET + 100, ONSET + 200]):
        assert list_faults(input_window) == []


FAULTS = {
    "code": ("temperature", lambda values: 0 * values - 9999, Cause.MISSING_CODE),
    "zero wind": ("wind_speed", lambda values: 0 * values, Cause.CONSTANT),
    "constant": ("temperature", lambda values: 0 * values + 9, Cause.CONSTANT),
    "km/h": ("wind_speed", lambda values: 3.6 * values, Cause.TOO_HIGH),
    "mph": ("wind_speed", lambda values: 2.237 * values, Cause.TOO_HIGH),
    "converted twice": ("wind_speed", lambda values: values / 3.6, Cause.TOO_LOW),
    "Fahrenheit": ("temperature", lambda values: 1.8 * values + 32, Cause.TOO_HIGH),
    "kelvin": ("temperature", lambda values: values + 273.15, Cause.IMPOSSIBLE),
    "kPa": ("pressure", lambda values: values / 10, Cause.IMPOSSIBLE),
    "fraction": ("humidity", lambda values: values / 100, Cause.TOO_LOW),
    "J/m2": ("radiation", lambda values: 3600 * values, Cause.IMPOSSIBLE),
    "reversed": ("wind_direction", lambda values: (values + 180) % 360, Cause.REVERSED),
}
KNOTS = "wind_speed", lambda values: 1.944 * values, Cause.TOO_HIGH


@pytest.mark.parametrize(("variable", "convert", "cause"), [*FAULTS.values(), KNOTS], ids=[*FAULTS, "knots"])
def test_nwp_fault_is_rejected_from_the_first_run_until_the_first_valid_run(variable, convert, cause):
    stop = ONSET + 24 * 6
    arrivals = inject_fault(simulate_arrivals(), "nwp", variable, convert, stop=stop)
    first, last, repaired = observe_hours(arrivals, [ONSET + 4, stop, stop + 4], get_state_at_onset())
    index = VARIABLES.index(variable)
    (without_run,) = observe_hours(simulate_arrivals().select_by_arrival(0, ONSET), [ONSET + 4], get_state_at_onset())
    assert list_faults(first) == list_faults(last) == [("nwp", variable, cause)]
    np.testing.assert_array_equal(first.nwp[..., index], without_run.nwp[..., index])
    assert np.isnan(last.nwp[:, NWP_LOOKBACK_HOURS:, :, index]).all()
    assert not last.weather_report.measured_causes.any()
    assert list_faults(repaired) == []


@pytest.mark.parametrize(("variable", "convert", "cause"), FAULTS.values(), ids=FAULTS)
def test_measured_fault_is_not_attributed_to_the_nwp(variable, convert, cause):
    stop = ONSET + 24 * 4
    arrivals = inject_fault(simulate_arrivals(), "weather", variable, convert, stop=stop)
    faulty, repaired = observe_hours(arrivals, [stop - 1, stop + 60], get_state_at_onset())
    index = VARIABLES.index(variable)
    assert [fault[:2] for fault in list_faults(faulty)] == [("measured", variable)]
    assert np.isnan(faulty.weather[-72:, 0, index]).mean() > 0.9
    assert list_faults(repaired) == []
    assert np.isfinite(repaired.weather[-24:]).all()
    assert not faulty.weather_report.rejected_runs + repaired.weather_report.rejected_runs


@pytest.mark.parametrize("value", [0, -9999])
def test_a_run_that_is_broken_in_every_variable_gives_no_coverage(value):
    arrivals = inject_fault(simulate_arrivals(), "nwp", None, lambda values: 0 * values + value)
    first, later = observe_hours(arrivals, [ONSET + 4, ONSET + 96], get_state_at_onset())
    assert first.nwp_run_hours.max() == ONSET - 12
    assert not later.nwp_run_hours[NWP_LOOKBACK_HOURS:].any()
    assert len(list_faults(later)) == len(VARIABLES)


def test_a_run_that_repeats_with_new_timestamps_is_rejected():
    arrivals = simulate_arrivals()
    last_values = arrivals.nwp["value"][arrivals.nwp["run"] == ONSET - 12]
    arrivals = inject_fault(arrivals, "nwp", None, lambda values: np.resize(last_values, len(values)))
    for input_window in observe_hours(arrivals, [ONSET + 4, ONSET + 48], get_state_at_onset()):
        assert input_window.nwp_run_hours.max() == ONSET - 12
        assert ("nwp", "wind_speed", Cause.REPEATED) in list_faults(input_window)


def test_two_nights_with_missing_days_between_are_not_constant_radiation():
    arrivals = simulate_arrivals()
    is_missing = (arrivals.weather["hour"] >= ONSET + 2) & (arrivals.weather["hour"] < ONSET + 48)
    arrivals = replace(arrivals, weather=arrivals.weather[~is_missing])
    (input_window,) = observe_hours(arrivals, [ONSET + 60], get_state_at_onset())
    assert not input_window.weather_report.measured_causes.any()


def test_a_measured_day_that_repeats_is_rejected():
    arrivals = simulate_arrivals()
    last_values = arrivals.select_by_arrival(ONSET - 24, ONSET).weather["value"]
    arrivals = inject_fault(arrivals, "weather", None, lambda values: np.resize(last_values, len(values)))
    (input_window,) = observe_hours(arrivals, [ONSET + 50], get_state_at_onset())
    assert ("measured", "wind_speed", Cause.REPEATED) in list_faults(input_window)
    assert np.isnan(input_window.weather[-50:]).all()


@pytest.mark.parametrize(
    ("part", "layout"),
    [("nwp", "alone"), ("nwp", "sparse"), ("nwp", "no overlap"), ("weather", "alone"), ("weather", "sparse")],
)
def test_a_fault_of_three_weeks_is_rejected_throughout(part, layout):
    arrivals = simulate_arrivals(12 if layout == "no overlap" else 84)
    if layout == "alone":
        arrivals = replace(arrivals, **{"weather" if part == "nwp" else "nwp": NO_ROWS})
    if layout == "sparse":
        weather, nwp = (
            rows[(rows["hour"] % 3 == 0) & (rows["hour"] % 7 > 0)] for rows in (arrivals.weather, arrivals.nwp)
        )
        arrivals = Arrivals(NO_ROWS, weather, nwp)
    stop = ONSET + 24 * 21
    arrivals = inject_fault(arrivals, part, "wind_speed", lambda speed: 3.6 * speed, stop=stop)
    *faulty, repaired = observe_hours(arrivals, [*range(ONSET + 96, stop, 48), stop + 120])
    expected = [("nwp" if part == "nwp" else "measured", "wind_speed", Cause.TOO_HIGH)]
    assert [list_faults(input_window) for input_window in faulty] == [expected] * len(faulty)
    assert list_faults(repaired) == []


@pytest.mark.parametrize("seed", range(4))
def test_results_do_not_depend_on_earlier_issues_or_on_snapshots(seed):
    random = np.random.default_rng(seed)
    arrivals = simulate_arrivals()
    for part in ("nwp", "weather"):
        variable, convert, _ = list(FAULTS.values())[random.integers(len(FAULTS))]
        start, stop = np.sort(random.integers(ONSET, ONSET + 150, 2))
        arrivals = inject_fault(arrivals, part, variable, convert, start, stop)
    last_hour = ONSET + 131
    expected_state, expected = create_issue(None, REGION, arrivals, last_hour, "warmup")
    state = get_state_at_onset()
    for hour in [*np.unique(random.integers(ONSET + 1, last_hour, 15)).tolist(), last_hour]:
        state, issue = create_issue(
            decode_msgpack(encode_msgpack(state), quality_control.InputState), REGION, arrivals, hour, "warmup"
        )
    assert encode_msgpack(state) == encode_msgpack(expected_state)
    np.testing.assert_array_equal(issue.inputs.weather, expected.inputs.weather)
    assert list_faults(issue.inputs) == list_faults(expected.inputs)
