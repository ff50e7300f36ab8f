"""The declared properties of a feature, and an ordered table of features with their values."""

from typing import NamedTuple

import numpy as np

DEFAULT_NOISE_SCALE = 0.55


class Feature(NamedTuple):
    """A regional feature, and how the members treat it.

    Attributes:
        variable: What the feature describes, such as `wind_speed` or `time_of_day`.
        detail: Which statistic of `variable` it is, such as `last3`.
        is_nwp_derived: Whether it needs an NWP run, so that NWP dropout sets it to NaN.
        is_flag: Whether it is a calendar flag or another indicator. Its standard deviation gets a lower bound.
        is_slow_to_learn: Whether it needs about a year of history. It is masked in a shorter training set.
        is_forest_input: Whether the lagged forest reads it, in addition to the lagged weather.
        noise_scale: The standard deviation of the noise added in training, relative to that of the feature.
    """

    variable: str
    detail: str
    is_nwp_derived: bool = False
    is_flag: bool = False
    is_slow_to_learn: bool = False
    is_forest_input: bool = True
    noise_scale: float = DEFAULT_NOISE_SCALE

    @property
    def name(self) -> str:
        return f"{self.variable}:{self.detail}"


class FeatureColumn(NamedTuple):
    """A feature and its values, which broadcast against `[issue, lead]`."""

    feature: Feature
    values: np.ndarray


class FeatureColumns(dict[str, FeatureColumn]):
    """Columns by `Feature.name`. Stored models index them by position, so the insertion order must not change."""

    def add(self, feature: Feature, values: np.ndarray) -> None:
        """Append the column of `feature`."""
        self[feature.name] = FeatureColumn(feature, values)
