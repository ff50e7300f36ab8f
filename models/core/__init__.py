"""Shared types, quality control, numerics and regions."""
