"""The result of training."""

import numpy as np
from msgspec import field

from ..core.stored import StoredRecord
from ..explanation.fit import ExplanationFit
from ..spatial.fit import SpatialFit

MemberParameters = dict[str, np.ndarray]
"""One member's fitted parameters, as plain arrays."""


class UserMemberFit(StoredRecord, frozen=True):
    """The outcome of fitting a user's member.

    Attributes:
        fingerprint: Identifies the definition that was fitted. Another definition cannot use the parameters.
        parameters: None if the fit failed or the history was too short.
        error: Why the fit failed, or empty.
    """

    fingerprint: str = field(name="fingerprint")
    parameters: MemberParameters | None = field(name="parameters", default=None)
    error: str = field(name="error", default="")


class Model(StoredRecord, frozen=True):
    """One version of a region's trained members.

    Attributes:
        axes: The `Region.axes` that it was trained for.
        cutoff_hour: The hour by which all its training data had arrived.
        training_day_count: Days with readings in its history.
        stand_in: The fraction of training issues whose NWP run was simulated from measured weather.
        nwp_correction: `[2, site, channel]` the offset and slope that map forecast weather to measured weather. The
            offset is NaN where too few hours had both.
        member_parameters: By built-in member. A member with too little training data is absent.
        user_member_fits: By user's member that needs training.
        spatial_fits: By pollutant; empty in a model of store format 1.
        explanation_fit: None in a model of store format 1.
    """

    axes: tuple[tuple[str, ...], ...] = field(name="axes")
    cutoff_hour: int = field(name="cutoff")
    training_day_count: int = field(name="days")
    stand_in: float = field(name="stand_in")
    nwp_correction: np.ndarray = field(name="correction")
    member_parameters: dict[str, MemberParameters] = field(name="fits")
    user_member_fits: dict[str, UserMemberFit] = field(name="user_fits", default_factory=dict)
    spatial_fits: dict[str, SpatialFit] = field(name="spatial", default_factory=dict)
    explanation_fit: ExplanationFit | None = field(name="explanation", default=None)
