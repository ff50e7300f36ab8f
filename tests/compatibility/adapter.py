"""The only module of this package that imports undocumented names. Update it when one of them moves."""

import msgspec
import numpy as np

from smogcast.models.alerts.detection import DetectorState
from smogcast.models.alerts.messages import AlertMessage
from smogcast.models.core.quality_control import InputState
from smogcast.models.core.region import Region
from smogcast.models.detrend import BaselineState
from smogcast.models.eof.tracking import CovarianceState
from smogcast.models.forecast.blend import BlendState
from smogcast.models.forecast.model import Model
from smogcast.models.kramers_moyal.tracking import MomentState
from smogcast.models.outside.correction import CorrectionState
from smogcast.models.summary import ForecastSummary
from smogcast.models.verification.scorecard import BandScore, VerificationState
from smogcast.state.codec import decode_msgpack, decompress

DECODE_ERROR = msgspec.DecodeError

# The keys are table names, and for snapshots also the value of the `stage` column.
ROOT_TYPES = {
    "alerts": AlertMessage,
    "forecasts": ForecastSummary,
    "models": Model,
    "regions": Region,
    "scores": BandScore,
    "snapshots:baselines": BaselineState,
    "snapshots:dynamics": MomentState,
    "snapshots:ensemble": BlendState,
    "snapshots:episodes": DetectorState,
    "snapshots:known": InputState,
    "snapshots:members": type(None),
    "snapshots:modes": CovarianceState,
    "snapshots:outside": CorrectionState,
    "snapshots:verification": VerificationState,
    "trajectories": np.ndarray,
}


def decode_blob(root, blob):
    """Decode a BLOB column as the product does. `root` is a key of `ROOT_TYPES`, or "arrivals" for raw row bytes."""
    if root == "arrivals":
        return decompress(blob)
    if root == "forecasts":
        blob = decompress(blob)
    return decode_message_pack(root, blob)


def decode_message_pack(root, data):
    """Decode plain MessagePack `data` as `ROOT_TYPES[root]`, or raise `DECODE_ERROR`."""
    return decode_msgpack(data, ROOT_TYPES[root])
