"""The course of a pollutant over the forecast days: when it is above its usual level, and why."""

from typing import NamedTuple

import numpy as np

from .regressors import CAUSES, Cause

RAISED_RATIO = 1.25
"""A day that differs from a usual one by this factor counts as raised, or as lowered."""
MIN_CAUSE_SHARE = 0.2
"""A cause is named only if it is this share of the largest."""
MIN_CAUSE_FRACTION = 0.04
"""And only if it is this fraction of a usual day."""
MAX_CAUSE_COUNT = 2


class Course(NamedTuple):
    """A run of days that are all raised, all lowered or, with a `sign` of 0, all near the usual level.

    Attributes:
        causes: The main causes of the run, the largest first.
        ending_cause: What changes most on the day after a raised run, if anything changes enough.
    """

    sign: int
    days: range
    causes: list[Cause]
    ending_cause: Cause | None = None


def find_course(usual: float, parts: np.ndarray) -> Course:
    """Return the first raised run, or else the first lowered one, from `parts[day, CAUSES]` in µg/m³."""
    ratios = 1 + parts.sum(axis=1) / max(usual, 1)
    for sign, is_in_run in ((1, ratios >= RAISED_RATIO), (-1, ratios <= 1 / RAISED_RATIO)):
        if not is_in_run.any():
            continue
        start = int(is_in_run.argmax())
        stop = start + int(np.append(is_in_run[start:], False).argmin())
        causes = _select_causes(sign * parts[start:stop].mean(axis=0), usual)
        ending_causes = _select_causes(parts[stop - 1] - parts[stop], usual) if sign > 0 and stop < len(parts) else []
        return Course(sign, range(start, stop), causes, next(iter(ending_causes), None))
    return Course(0, range(len(parts)), [])


def _select_causes(effects: np.ndarray, usual: float) -> list[Cause]:
    """Return the named causes with the largest positive `effects[CAUSES]`."""
    min_effect = max(MIN_CAUSE_SHARE * effects.max(), MIN_CAUSE_FRACTION * usual)
    causes = [CAUSES[index] for index in np.argsort(-effects, kind="stable") if effects[index] >= min_effect]
    named_causes: list[Cause] = [cause for cause in causes if cause != "other"]
    return named_causes[:MAX_CAUSE_COUNT]
