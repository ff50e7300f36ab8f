"""The `weather` health check: which weather inputs a forecast left out, and how far the remaining NWP reaches."""

from collections.abc import Iterator
from typing import Literal

from ...models.core.horizon import HORIZON_HOURS
from ...models.core.variables import describe_variable
from ...models.core.weather_input.faults import Cause
from ...models.summary import ForecastSummary

SOURCE_LABELS = {"nwp": "the weather forecast's", "measured": "the measured"}
CAUSE_LABELS = {
    Cause.MISSING_CODE: "missing-value codes",
    Cause.IMPOSSIBLE: "impossible values, as after a change of unit",
    Cause.CONSTANT: "a constant value",
    Cause.REPEATED: "earlier values repeated with new timestamps",
    Cause.TOO_HIGH: "far higher than before, as after a change of unit",
    Cause.TOO_LOW: "far lower than before, as after a change of unit",
    Cause.REVERSED: "reversed",
}


def check_weather(summary: ForecastSummary) -> tuple[Literal["ok", "warning"], str]:
    """Return the check's state and detail."""
    sentences = list(_describe_faults(summary))
    is_short = summary.issue_hour + summary.nwp_coverage_hours < summary.day_start_hours[2]
    state = "warning" if sentences or is_short else "ok"
    if summary.nwp_coverage_hours:
        coverage = f"the weather forecast covers {summary.nwp_coverage_hours} of {HORIZON_HOURS} hours"
        coverage += ", not all of tomorrow." if is_short else "."
    else:
        coverage = "made without any weather forecast, so its range is wider."
    return state, " ".join([f"{summary.region.name}: {coverage}", *sentences])


def _describe_faults(summary: ForecastSummary) -> Iterator[str]:
    """Yield a sentence for each source and cause."""
    for source, cause in dict.fromkeys((fault.source, fault.cause) for fault in summary.weather_faults):
        faults = [fault for fault in summary.weather_faults if (fault.source, fault.cause) == (source, cause)]
        variables = ", ".join(dict.fromkeys(describe_variable(fault.variable).label.lower() for fault in faults))
        sites = ", ".join(dict.fromkeys(fault.site for fault in faults))
        yield f"Left out {SOURCE_LABELS[source]} {variables} at {sites}: {CAUSE_LABELS[cause]}."
