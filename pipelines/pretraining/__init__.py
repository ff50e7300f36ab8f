"""The offline training of the sequence model's shipped weights."""
