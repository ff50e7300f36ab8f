"""The weights that ship with the package. They are a constant of the code; docs/model-card.md describes them."""

from functools import cache
from hashlib import sha256
from importlib.resources import files
from io import BytesIO

import numpy as np

from .layers import Weights


@cache
def _read_weights_file() -> bytes:
    return files(__package__).joinpath("weights.npz").read_bytes()


@cache
def load_pretrained_weights() -> Weights:
    """Return the shipped weights, which the caller must not modify."""
    return dict(np.load(BytesIO(_read_weights_file())))


def compute_weights_digest() -> str:
    """Return the SHA-256 digest that identifies the shipped weights."""
    return sha256(_read_weights_file()).hexdigest()
