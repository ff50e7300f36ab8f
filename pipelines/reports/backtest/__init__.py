"""The backtest's report."""
