"""The encodings of stored blobs: compression, checksums, and dataclasses of arrays as MessagePack.

The MessagePack is plain data with no class names in it, and is decoded by the expected type.
"""

import zlib
from collections.abc import Iterable, Iterator
from compression import zstd
from typing import Any

import msgspec
import numpy as np

CHECKSUM_MARKER = b"\xc1"
"""Precedes the CRC-32 of the MessagePack data. MessagePack never uses this byte, so format 1's data is distinct."""
HEADER_SIZE = len(CHECKSUM_MARKER) + 4
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ZSTD_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


class CorruptDataError(msgspec.DecodeError):
    """Stored bytes fail their checksum, or are not of the expected type."""


def encode_msgpack(value: object) -> bytes:
    return add_checksum(msgspec.msgpack.encode(value, enc_hook=_encode_numpy_value))


def decode_msgpack[T](data: bytes, value_type: type[T]) -> T:
    """Decode `data` as a `value_type`, raising `CorruptDataError` if it is not one. The arrays are read-only."""
    try:
        return msgspec.msgpack.decode(remove_checksum(data), type=value_type, dec_hook=_decode_array)
    except (msgspec.DecodeError, ValueError, TypeError, SyntaxError) as error:  # NumPy raises the last for a dtype
        raise CorruptDataError(str(error)) from error


def compress(data: bytes) -> bytes:
    """Return `data` as a Zstandard frame with a checksum."""
    return zstd.compress(data, options=_ZSTD_OPTIONS)


def compress_each(blobs: Iterable[bytes], min_size: int = 0) -> Iterator[bytes]:
    """Compress `blobs` separately, with one context. One under `min_size` bytes gets only a checksum."""
    compressor = zstd.ZstdCompressor(options=_ZSTD_OPTIONS)
    for blob in blobs:
        yield _prepend_checksum(blob) if len(blob) < min_size else compressor.compress(blob, compressor.FLUSH_FRAME)


def decompress(data: bytes) -> bytes:
    """Invert `compress`, `compress_each` or format 1's zlib. Raises `CorruptDataError` if `data` fails its checksum."""
    try:
        if data[: len(_ZSTD_MAGIC)] == _ZSTD_MAGIC:
            return zstd.decompress(data)
        if has_checksum(data):
            return remove_checksum(data).tobytes()
        return zlib.decompress(data)
    except (zstd.ZstdError, zlib.error, TypeError) as error:
        raise CorruptDataError(str(error)) from error


def has_checksum(data: bytes) -> bool:
    return data[:1] == CHECKSUM_MARKER


def add_checksum(data: bytes) -> bytes:
    return data if has_checksum(data) else _prepend_checksum(data)


def _prepend_checksum(data: bytes) -> bytes:
    return CHECKSUM_MARKER + zlib.crc32(data).to_bytes(4) + data


def remove_checksum(data: bytes) -> memoryview:
    """Return the payload of `data`, raising `CorruptDataError` if it has a checksum and fails it."""
    if not has_checksum(data):
        return memoryview(data)
    payload = memoryview(data)[HEADER_SIZE:]
    if zlib.crc32(payload).to_bytes(4) != data[len(CHECKSUM_MARKER) : HEADER_SIZE]:
        raise CorruptDataError("a record fails its checksum")
    return payload


def _encode_numpy_value(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return np.lib.format.dtype_to_descr(value.dtype), value.shape, value.tobytes()
    raise NotImplementedError(f"cannot store a {type(value).__name__}")


def _decode_array(value_type: type, value: Any) -> object:
    if value_type is not np.ndarray:
        raise NotImplementedError(f"cannot load a {value_type}")
    description, shape, data = value
    if not isinstance(description, str):  # a structured dtype, whose fields MessagePack returns as lists
        description = [tuple(field) for field in description]
    return np.frombuffer(data, np.dtype(description)).reshape(shape)
