"""Forecast verification. The live scorecard and the backtest share these scores."""
