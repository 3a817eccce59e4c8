"""What passes between the cloud and a site in training: arrays and JSON, compressed, never code."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import safetensors.numpy

from hedgerow.errors import HedgerowError
from hedgerow.runtime.state import State, array_of, require
from hedgerow.store.model_file import MALFORMED
from hedgerow.store.packing import pack, unpack

PROTOCOL = 1
MAX_BYTES = 1 << 27
"""Of a message, packed or unpacked."""

_HEADER = struct.Struct("<4sII")
"""A mark, the protocol and the unpacked size."""
_MARK = b"HDGR"
_LARGE = 255


class BadMessage(HedgerowError):
    pass


@contextmanager
def message_from(sender: str) -> Iterator[None]:
    """A field that is absent, out of range or of another type inside the block is the sender's fault."""
    try:
        yield
    except HedgerowError:
        raise
    except (*MALFORMED, struct.error, pa.ArrowException, OSError) as error:
        raise BadMessage(
            f"{sender} sent a message that cannot be read. Check that all run the same release of Hedgerow."
        ) from error


def encode(state: State) -> bytes:
    unpacked = safetensors.numpy.save(pack(state))
    if len(unpacked) > MAX_BYTES - (1 << 20):  # compressing may add a little
        raise BadMessage(
            f"A message would take over {MAX_BYTES >> 20} MiB. Drop columns, or raise --min-rows."
        )
    return _HEADER.pack(_MARK, PROTOCOL, len(unpacked)) + pa.Codec("zstd", 1).compress(unpacked, asbytes=True)


def decode(message: bytes) -> State:
    """For use inside `message_from`."""
    mark, protocol, size = _HEADER.unpack_from(message)
    require((mark, protocol) == (_MARK, PROTOCOL) and size <= MAX_BYTES, "the header is not ours")
    unpacked = pa.Codec("zstd").decompress(memoryview(message)[_HEADER.size :], size, asbytes=True)
    state = unpack(safetensors.numpy.load(unpacked))
    require(type(state) is dict, "the message is not a state")
    return state


def counts_to_state(counts: np.ndarray) -> State:
    """A byte a count, and the few larger ones apart: a quarter of the work for the compressor."""
    small = np.minimum(counts, _LARGE, out=np.empty(len(counts), np.uint8), casting="unsafe")
    return {"small": small, "large": counts[small == _LARGE]}


def add_counts(total: np.ndarray, state: State, most: int) -> None:
    """Add a site's counts, none of which may be over `most`."""
    small, large = array_of(state, "small", np.uint8), array_of(state, "large", np.int32)
    places = np.flatnonzero(small == _LARGE)
    require(len(small) == len(total) and len(large) == len(places), "the counts are miscounted")
    require(np.all((large >= _LARGE) & (large <= most)), "a count is out of range")
    total += small
    total[places] += large - _LARGE


def whole_number(value: object, most: int = 1 << 31) -> int:
    require(type(value) is int and 0 <= value <= most, "a number is out of range")
    return value  # type: ignore[return-value]


def texts(value: object) -> list[str]:
    """Different texts, each of which UTF-8 can hold."""
    require(type(value) is list and all(type(text) is str for text in value), "a list holds more than text")
    assert isinstance(value, list)
    require(len({text.encode() for text in value}) == len(value), "a text is repeated")
    return value
