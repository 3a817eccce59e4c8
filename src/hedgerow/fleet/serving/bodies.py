"""The bytes of requests and answers, whichever protocol they follow."""

import zlib
from typing import Any

import numpy as np
from pydantic_core import from_json

from hedgerow.errors import HedgerowError
from hedgerow.fleet.web import too_large

MAX_BODY_BYTES = 32 << 20


def unpacked(body: bytes, encoding: str) -> bytes:
    if encoding == "identity":
        return body
    try:
        plain = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, MAX_BODY_BYTES + 1)
    except zlib.error:
        raise HedgerowError("The body has a Content-Encoding, but is neither gzip nor deflate.") from None
    if len(plain) > MAX_BODY_BYTES:
        raise too_large(MAX_BODY_BYTES)
    return plain


def read_json(body: bytes) -> Any:
    """pydantic's parser takes a third of the time of Python's, and also reads the NaN that clients send."""
    try:
        return from_json(body.decode("utf-8-sig"))
    except ValueError as error:
        raise HedgerowError(f"The body is not JSON in UTF-8: {error}.") from None


def plain_cells(array: np.ndarray) -> list[Any]:
    """As JSON can hold them."""
    if array.dtype.kind == "S":
        return [cell.decode() for cell in array.tolist()]
    return (array.astype(str) if array.dtype.kind in "mM" else array).tolist()
