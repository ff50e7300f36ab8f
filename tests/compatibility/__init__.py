"""Tests that what release 0.1.0 stored and documented still works.

They use only the command line, documented names, SQLite and MessagePack. Only `adapter.py` imports undocumented names,
so a refactoring may change that module and no other. The expected values are in `tests/fixtures/release-0.1.0`.
"""
