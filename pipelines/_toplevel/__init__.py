"""Next-day air-quality forecasts. See docs/python.md.

This file is installed as `smogcast/__init__.py`. Each name is imported on first use, so that `import smogcast` and the
command line start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from smogcast.models.errors import SmogcastError
    from smogcast.pipelines.api.analyses import (
        analyze_analogues,
        analyze_distribution,
        analyze_eof,
        analyze_kramers_moyal,
        analyze_lags,
    )
    from smogcast.pipelines.api.backtest import BacktestResult, run_backtest
    from smogcast.pipelines.api.forecast import Forecast, load_forecast
    from smogcast.pipelines.api.forecaster import Forecaster
    from smogcast.pipelines.api.inputs import read_table
    from smogcast.pipelines.api.period import build_period_report

_MODULES = {
    "BacktestResult": "pipelines.api.backtest",
    "Forecast": "pipelines.api.forecast",
    "Forecaster": "pipelines.api.forecaster",
    "SmogcastError": "models.errors",
    "analyze_analogues": "pipelines.api.analyses",
    "analyze_distribution": "pipelines.api.analyses",
    "analyze_eof": "pipelines.api.analyses",
    "analyze_kramers_moyal": "pipelines.api.analyses",
    "analyze_lags": "pipelines.api.analyses",
    "build_period_report": "pipelines.api.period",
    "load_forecast": "pipelines.api.forecast",
    "read_table": "pipelines.api.inputs",
    "run_backtest": "pipelines.api.backtest",
}

__all__ = [
    "BacktestResult",
    "Forecast",
    "Forecaster",
    "SmogcastError",
    "analyze_analogues",
    "analyze_distribution",
    "analyze_eof",
    "analyze_kramers_moyal",
    "analyze_lags",
    "build_period_report",
    "load_forecast",
    "read_table",
    "run_backtest",
]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'smogcast' has no attribute {name!r}")
    return getattr(import_module(f"smogcast.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
