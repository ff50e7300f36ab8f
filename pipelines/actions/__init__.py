"""What a forecaster can do. The console and the command line call the same functions."""
