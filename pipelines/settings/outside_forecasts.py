"""The names of other forecasts in smogcast.toml. See docs/other-forecasts.md."""

from typing import Annotated

from pydantic import AfterValidator

from .members import validate_member_name

ForecastName = Annotated[str, AfterValidator(validate_member_name)]
"""It is also the forecast's name as a member of the blend."""
