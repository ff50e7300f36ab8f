"""Every encoding of a blob is read back, and none returns damaged bytes."""

import zlib
from contextlib import suppress

import pytest

from smogcast.state.codec import CHECKSUM_MARKER, CorruptDataError, compress, compress_each, decompress

DATA = CHECKSUM_MARKER + bytes(range(20)) * 3
BLOBS = {
    "format 1": zlib.compress(DATA, 1),
    "single": compress(DATA),
    "reused context": list(compress_each([b"other", DATA]))[-1],
    "uncompressed": next(compress_each([DATA], min_size=len(DATA) + 1)),
}


@pytest.mark.parametrize("blob", BLOBS.values(), ids=BLOBS)
def test_blob_gives_its_data_or_an_error(blob):
    assert decompress(blob) == DATA
    for size in range(len(blob)):
        with pytest.raises(CorruptDataError):
            decompress(blob[:size])
    for bit_index in range(8 * len(blob)):
        flipped_blob = (int.from_bytes(blob) ^ 1 << bit_index).to_bytes(len(blob))
        with suppress(CorruptDataError):
            assert decompress(flipped_blob) == DATA
