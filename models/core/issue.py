"""One issue of the forecast for one region.

An issue is a frozen record that grows from stage to stage. Each stage defines a subclass that adds its output as one
field, so the type of a step's `issue` parameter shows which earlier outputs it may read.
"""

from dataclasses import dataclass, fields
from typing import Literal, Self

from .arrivals import BEFORE_ALL_ARRIVALS, Arrivals
from .quality_control import InputState, InputWindow, clean_inputs
from .region import Region

IssueMode = Literal["warmup", "hindcast", "backtest", "live"]
"""Why an issue is made. `warmup` only advances the running sums; `hindcast` fills in after downtime."""


@dataclass(frozen=True)
class CleanedIssue:
    """An issue after the Clean stage: the `inputs` that were available at `hour`."""

    region: Region
    hour: int
    mode: IssueMode
    inputs: InputWindow

    @classmethod
    def extend(cls, issue: CleanedIssue, output: object) -> Self:
        """Return the previous stage's `issue` with `output` as the one field that this class adds."""
        values = [getattr(issue, field.name) for field in fields(issue)]
        values.append(output)
        return cls(*values)


def create_issue(
    input_state: InputState | None, region: Region, arrivals: Arrivals, issue_hour: int, mode: IssueMode
) -> tuple[InputState, CleanedIssue]:
    """Run the Clean stage at `issue_hour`, on the rows of `arrivals` that are new since `input_state`."""
    previous_hour = input_state.issue_hour if input_state else BEFORE_ALL_ARRIVALS
    new_arrivals = arrivals.select_by_arrival(previous_hour, issue_hour)
    input_state, inputs = clean_inputs(input_state, region, issue_hour, new_arrivals)
    return input_state, CleanedIssue(region, issue_hour, mode, inputs)
