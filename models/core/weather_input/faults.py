"""What the weather checks report."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, NamedTuple

import numpy as np
from msgspec import field

from ..stored import StoredRecord

WeatherSource = Literal["nwp", "measured"]


class Cause(IntEnum):
    """Why a weather value is rejected. The numbers are stored."""

    NONE = 0
    MISSING_CODE = 1
    IMPOSSIBLE = 2
    CONSTANT = 3
    REPEATED = 4
    TOO_HIGH = 5
    TOO_LOW = 6
    REVERSED = 7


class WeatherFault(StoredRecord, frozen=True):
    """A variable that is being rejected at one site."""

    source: WeatherSource = field(name="source")
    site: str = field(name="site")
    variable: str = field(name="variable")
    cause: Cause = field(name="cause")


class RejectedRun(NamedTuple):
    """The variables, as a `[site, variable]` mask, that were rejected in the rows of `run` with this `arrival_hour`."""

    arrival_hour: int
    run: int
    mask: np.ndarray


@dataclass(frozen=True)
class WeatherReport:
    """The result of the checks at one issue.

    Attributes:
        faults: The faults in the newest run and the newest measurements.
        rejected_runs: The rejections since the previous issue.
        measured_causes: `[hour before the issue, site, variable]` a `Cause` for each measurement.
    """

    faults: tuple[WeatherFault, ...] = ()
    rejected_runs: tuple[RejectedRun, ...] = ()
    measured_causes: np.ndarray | None = None


NO_FAULTS = WeatherReport()
