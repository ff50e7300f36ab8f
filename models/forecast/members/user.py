"""The public protocol for a user's own member, and its adapter to `Member`. See docs/members.md."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from math import isfinite
from numbers import Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ...core.horizon import DECILE_LEVELS, HORIZON_HOURS
from ...core.quality_control import LOOKBACK_HOURS, NWP_LOOKBACK_HOURS, mask_invalid_values
from ...core.region import Region
from ...detrend import to_log
from ...prediction import Prediction
from ..examples import TrainingSet
from ..model import MemberParameters
from ..prediction import PredictionRequest
from .baselines import estimate_climatological_spread
from .protocol import Member, MemberError
from .regressor import RegressorAdapter, is_regressor

DEFAULT_PRIOR_WEIGHT = 0.1
"""Relative to the built-in members together."""


@dataclass(frozen=True)
class MemberHistory:
    """Past measurements of one region. NaN marks a gap or a flagged value. The arrays are the member's own copies.

    Attributes:
        times: `[hour]` the start of each hour in UTC, as `datetime64`.
        readings: `[hour, station, pollutant]` in µg/m³.
        weather: By variable, `[hour, station]` the weather measured at each station's nearest site.
    """

    stations: tuple[str, ...]
    pollutants: tuple[str, ...]
    times: np.ndarray
    readings: np.ndarray
    weather: dict[str, np.ndarray]


@dataclass(frozen=True)
class MemberInputs(MemberHistory):
    """What was known at one issue time. The history covers the `LOOKBACK_HOURS` before it.

    Attributes:
        forecast_times: `[lead]` the start of each forecast hour in UTC. The first is the issue time.
        nwp: By variable, `[lead, station]` the newest weather forecast for each station's nearest site.
        forecasts: By name, the predictions of the members in the member's `dependencies`.
        parameters: What the member's `fit` returned, as arrays.
    """

    forecast_times: np.ndarray
    nwp: dict[str, np.ndarray]
    forecasts: dict[str, Prediction]
    parameters: dict[str, np.ndarray]


class UserMember(Protocol):
    """A user's own model.

    It may also have `fit(history: MemberHistory)`, which returns a dictionary of numeric arrays; `dependencies`, the
    names of the members whose forecasts it reads; and `prior_weight`.
    """

    def predict(self, inputs: MemberInputs, /) -> ArrayLike | None:
        """Return µg/m³ as `[lead, station, pollutant]` or as deciles `[9, lead, station, pollutant]`, or None."""
        ...


def adapt_user_member(definition: Any, fingerprint: str = "") -> Member:
    """Return the `Member` for a `UserMember`, a scikit-learn regressor, or a function like `UserMember.predict`.

    Raises:
        MemberError: `definition` is none of these, or its `prior_weight` or `dependencies` is invalid.
    """
    prior_weight = getattr(definition, "prior_weight", DEFAULT_PRIOR_WEIGHT)
    if not isinstance(prior_weight, Real) or not isfinite(prior_weight) or prior_weight <= 0:
        raise MemberError(f"prior_weight={prior_weight!r} is not a positive number")
    create_member = partial(Member, prior_weight=float(prior_weight), fingerprint=fingerprint)

    if is_regressor(definition):
        adapter = RegressorAdapter(definition)
        return create_member(fit=adapter.fit, predict=partial(_predict_with_regressor, adapter))

    predict = getattr(definition, "predict", definition)
    if not callable(predict):
        raise MemberError(f"an object of type {type(definition).__name__} has no `predict` method and is no function")
    dependencies = getattr(definition, "dependencies", ())
    if not isinstance(dependencies, list | tuple):
        raise MemberError(f'dependencies={dependencies!r} is not a list of names, such as ["network"]')
    return create_member(
        fit=partial(_fit_user_member, definition.fit) if hasattr(definition, "fit") else None,
        predict=partial(_predict_with_user_member, predict),
        dependencies=tuple(dependencies),
    )


def _fit_user_member(fit: Callable[[MemberHistory], object], training_set: TrainingSet) -> MemberParameters | None:
    history = training_set.history
    region = history.region
    result = fit(
        MemberHistory(
            stations=region.station_ids,
            pollutants=region.pollutants,
            times=_build_times(history.start_hour, history.stop_hour),
            readings=history.readings[..., : len(region.pollutants)].copy(),
            weather=_select_station_weather(region, history.weather),
        )
    )
    if not isinstance(result, Mapping):
        raise MemberError(f"`fit` returned {type(result).__name__}; it must return a dictionary of numeric arrays")
    parameters = {}
    for key, value in result.items():
        array = np.array(value)
        if not isinstance(key, str) or array.dtype.kind not in "biuf":
            raise MemberError(f"`fit` returned {key!r}: {type(value).__name__}; only named numeric arrays are stored")
        parameters[str(key)] = array
    return parameters


def _predict_with_user_member(
    predict: Callable[[MemberInputs], Any], parameters: MemberParameters, request: PredictionRequest
) -> Prediction | None:
    result = predict(_build_inputs(parameters, request))
    if result is None:
        return None
    region = request.issue.region
    values = np.array(result, np.float32)
    point_shape = (HORIZON_HOURS, len(region.stations), len(region.pollutants))
    decile_shape = (len(DECILE_LEVELS), *point_shape)
    if values.shape not in (point_shape, decile_shape):
        raise MemberError(f"`predict` returned the shape {values.shape}; expected {point_shape} or {decile_shape}")
    _check_concentrations(values, region)
    if values.shape == point_shape:
        spread = estimate_climatological_spread(request.issue)
        return Prediction(np.maximum(values, 0), Prediction.from_lognormal(to_log(values), spread).deciles)
    is_incomplete = np.isnan(values).any(axis=0)
    deciles = np.where(is_incomplete, np.nan, np.sort(values, axis=0))
    prediction = Prediction.from_log_deciles(to_log(deciles))
    return Prediction(np.minimum(prediction.mean, _get_max_mean(deciles)), prediction.deciles)


def _get_max_mean(deciles: np.ndarray) -> np.ndarray:
    """Return a bound on the log-normal mean, which is far too large for deciles that span orders of magnitude."""
    return 2 * np.maximum(deciles[-1], 0)


def _predict_with_regressor(
    adapter: RegressorAdapter, parameters: MemberParameters, request: PredictionRequest
) -> Prediction:
    prediction = adapter.predict(parameters, request)
    _check_concentrations(prediction.deciles[len(DECILE_LEVELS) // 2], request.issue.region)
    return prediction


def _check_concentrations(values: np.ndarray, region: Region) -> None:
    """Raise `MemberError` if `values[..., pollutant]` is all NaN, or has a value that no valid reading can have."""
    is_present = ~np.isnan(values)
    if not is_present.any():
        raise MemberError("`predict` returned only NaN")
    is_invalid = is_present & ~np.isfinite(mask_invalid_values(values, region.pollutants))
    if is_invalid.any():
        raise MemberError(f"it forecast {values[is_invalid][0]:g} µg/m³, which is outside the range of valid readings")


def _build_inputs(parameters: MemberParameters, request: PredictionRequest) -> MemberInputs:
    issue = request.issue
    region = issue.region
    newest_nwp = issue.inputs.nwp[0, NWP_LOOKBACK_HOURS : NWP_LOOKBACK_HOURS + HORIZON_HOURS]
    return MemberInputs(
        stations=region.station_ids,
        pollutants=region.pollutants,
        times=_build_times(issue.hour - LOOKBACK_HOURS, issue.hour),
        readings=issue.inputs.readings[..., : len(region.pollutants)].copy(),
        weather=_select_station_weather(region, issue.inputs.weather),
        forecast_times=_build_times(issue.hour, issue.hour + HORIZON_HOURS),
        nwp=_select_station_weather(region, newest_nwp),
        forecasts={
            name: Prediction(prediction.mean.copy(), prediction.deciles.copy())
            for name, prediction in request.dependency_predictions.items()
        },
        parameters={key: array.copy() for key, array in parameters.items()},
    )


def _build_times(start_hour: int, stop_hour: int) -> np.ndarray:
    return np.arange(start_hour, stop_hour).astype("datetime64[h]").astype("datetime64[s]")


def _select_station_weather(region: Region, site_weather: np.ndarray) -> dict[str, np.ndarray]:
    """Return `[hour, station]` by variable, from `site_weather[hour, site, variable]`."""
    if not region.sites:
        return {}
    station_weather = site_weather[:, list(region.nearest_site_indices)]
    return {variable: station_weather[..., index] for index, variable in enumerate(region.weather_variables)}
