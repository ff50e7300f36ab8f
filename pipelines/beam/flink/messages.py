"""The encoding of Kafka messages: blocks, results, and dead letters for messages that are neither."""

from dataclasses import dataclass
from itertools import pairwise

import msgspec

from ....models.core.arrivals import ARRIVAL_DTYPE
from ....state.codec import decode_msgpack, encode_msgpack
from ...settings.cluster import MAX_MESSAGE_BYTES
from ..block import Block, BlockResult

MAX_DEAD_LETTER_PAYLOAD_BYTES = 1 << 20


@dataclass(frozen=True)
class DeadLetter:
    """A rejected message, published as JSON. `message` is its first MiB in base64, and `size` its full length."""

    cause: str
    topic: str
    size: int
    message: bytes


def encode_dead_letter(topic: str, message: bytes, error: Exception) -> bytes:
    return msgspec.json.encode(
        DeadLetter(str(error)[:1000], topic, len(message), message[:MAX_DEAD_LETTER_PAYLOAD_BYTES])
    )


def decode_block(message: bytes) -> Block:
    """Decode a block, and raise `ValueError` if the graph cannot order it. Other defects give an error result."""
    block = decode_msgpack(message, Block)
    hours = block.start_hour, *block.issue_hours
    if not block.issue_hours or any(earlier >= later for earlier, later in pairwise(hours)):
        raise ValueError("the block's issue_hours must be non-empty, increasing, and after its start_hour")
    if any(rows.dtype != ARRIVAL_DTYPE or rows.ndim != 1 for rows in vars(block.arrivals).values()):
        raise ValueError(
            f"the block's arrivals must be lists of rows with the fields {', '.join(ARRIVAL_DTYPE.names or ())}"
        )
    return block


def encode_result(result: BlockResult) -> bytes:
    """Encode `result`, or an error result if it is too large. Kafka's rejection would stop every region's job."""
    message = encode_msgpack(result)
    if len(message) > MAX_MESSAGE_BYTES:
        return encode_msgpack(make_size_error_result(result, "a result", message))
    return message


def make_size_error_result(block_or_result: Block | BlockResult, description: str, message: bytes) -> BlockResult:
    """Return the error result for `block_or_result`, whose encoded `message` exceeds `MAX_MESSAGE_BYTES`."""
    error = (
        f"{description} takes {len(message) >> 20} MiB and the limit is {MAX_MESSAGE_BYTES >> 20}; "
        "split its largest zone"
    )
    return BlockResult(
        block_or_result.region, block_or_result.start_hour, block_or_result.end_hour, block_or_result.epoch, error
    )
