"""The names of the analyses. The command line imports this module at start-up, so it has no dependencies."""

from enum import StrEnum


class AnalysisMethod(StrEnum):
    KRAMERS_MOYAL = "km"
    EOF = "eof"
    DISTRIBUTION = "distribution"
    LAGS = "lags"
    ANALOGUES = "analogues"
