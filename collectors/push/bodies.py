"""Guards on a body that came from outside: its size once unpacked, and how deeply it nests."""

import zlib

import numpy as np

from model import limits

_GZIP_MAGIC = b"\x1f\x8b"
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_DEPTH_STEP = np.zeros(256, np.int8)
_DEPTH_STEP[list(b"[{")], _DEPTH_STEP[list(b"]}")] = 1, -1


class Unreadable(Exception):
    """The body makes no sense as a whole."""


class TooLarge(Exception):
    """The body is past a stated limit."""


def too_many_bytes() -> TooLarge:
    return TooLarge(f"the body is larger than the limit of {limits.BODY_BYTES // 2**20} MiB; send smaller batches")


def unpacked(body: bytes) -> bytes:
    """Gunzips a body that is gzipped, and stops at the limit rather than after it."""
    if not body.startswith(_GZIP_MAGIC):
        return body
    plain = bytearray()
    for _ in range(1000):  # gzip files can be joined end to end
        member = zlib.decompressobj(zlib.MAX_WBITS | 16)
        try:
            plain += member.decompress(body, limits.BODY_BYTES + 1 - len(plain))
        except zlib.error as error:
            raise Unreadable(f"the gzipped body is damaged: {error}") from None
        if len(plain) > limits.BODY_BYTES:
            raise too_many_bytes()
        if not member.eof:
            raise Unreadable("the gzipped body is cut short")
        if not (body := member.unused_data):
            return bytes(plain)
    raise TooLarge("the body joins more than 1,000 gzip files")


def check_nesting(json: bytes, limit: int = limits.NESTING) -> None:
    marks = np.frombuffer(json.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE), np.uint8)
    in_text = np.logical_xor.accumulate(marks == ord('"'))
    if np.where(in_text, 0, _DEPTH_STEP[marks]).cumsum(dtype=np.int32).max(initial=0) > limit:
        raise Unreadable(f"the body nests deeper than the limit of {limit} levels")
