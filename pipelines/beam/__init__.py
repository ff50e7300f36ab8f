"""The Beam pipelines: thin transforms over the pure steps in `models`."""

from importlib import import_module

from .root_logger import root_logger_protected

# Beam logs while it is imported.
with root_logger_protected:
    import_module("apache_beam")
