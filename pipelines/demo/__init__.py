"""The offline demo: the service, run through a smog episode in a simulated town."""
