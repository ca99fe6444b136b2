"""Cuts a byte stream into frames, without I/O. Time is linear however the stream is split."""

import io
import logging
import re
from typing import Protocol

from handrail._transport import trace
from handrail._util import _regex
from handrail.errors import ProtocolError

log = logging.getLogger("handrail")

MAX_HEADER_BYTES = 1 << 20
# Not anchored at the start: stray output need not end with a newline.
_LENGTH = _regex.lazy(rb"content-length:[ \t]*(\d{1,100})\s*$", re.I)
_USUAL = re.compile(rb"Content-Length: (\d{1,12})\r\n").fullmatch


class Framer(Protocol):
    def feed(self, chunk: bytes) -> list[bytes]:
        """The frames that `chunk` completes."""

    def pack(self, frame: bytes) -> bytes:
        """`frame` as it goes on the wire."""


def too_large(limit: int) -> ProtocolError:
    return ProtocolError(
        f"The agent sent a message over the limit of {limit} bytes (Limits.max_frame_bytes)."
    )


class _Partial:
    """Holds the start of something whose end has not arrived."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._start = io.BytesIO()

    def _complete(self, end: bytes) -> bytes:
        whole, self._start = self._start, io.BytesIO()
        whole.write(end)
        return whole.getvalue()  # which makes no copy


class LineFramer(_Partial):
    """One frame a line. Blank lines are skipped."""

    def feed(self, chunk: bytes) -> list[bytes]:
        # As `chunk.split`, in half its time.
        lines = [line.removesuffix(b"\n") for line in io.BytesIO(chunk + b"\n")]
        held, limit = self._start.tell(), self._limit
        if held + len(chunk) > limit and max(held + len(lines[0]), *map(len, lines)) > limit:
            raise too_large(limit)
        rest = lines.pop()
        if lines and held:
            lines[0] = self._complete(lines[0])
        self._start.write(rest)
        return list(filter(bytes.strip, lines))

    def pack(self, frame: bytes) -> bytes:
        return frame + b"\n"


class HeaderFramer(_Partial):
    """`Content-Length` headers, a blank line, then the body. Other lines are logged and skipped."""

    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        self._announced: int | None = None  # from a header block that has not ended yet
        self._length: int | None = None  # of the body being read
        self._lengths: dict[bytes, int] = {}  # by header line, which is quicker than parsing it

    def feed(self, chunk: bytes) -> list[bytes]:
        frames: list[bytes] = []
        at, size = 0, len(chunk)
        while True:
            if self._length is not None:
                end = at + self._length - self._start.tell()
                if end > size:
                    self._start.write(chunk[at:])
                    return frames
                frames.append(self._complete(chunk[at:end]))
                at, self._length = end, None
            if not self._start.tell() and self._announced is None:
                at = self._take_usual(chunk, at, frames)
            if at == size:
                return frames
            end = chunk.find(b"\n", at)
            if self._start.tell() + (size if end < 0 else end) - at > MAX_HEADER_BYTES:
                raise ProtocolError(f"The agent sent a header over the limit of {MAX_HEADER_BYTES} bytes.")
            if end < 0:
                self._start.write(chunk[at:])
                return frames
            self._read_header(self._complete(chunk[at:end]))
            at = end + 1

    def _take_usual(self, chunk: bytes, at: int, frames: list[bytes]) -> int:
        """Take whole frames for as long as they have the usual header. Returns where they end."""
        source = io.BytesIO(chunk)
        source.seek(at)
        read, known = source.read, self._lengths
        for line in source:
            length = known.get(line) or self._learn_length(line)
            if not length or read(2) != b"\r\n" or len(frame := read(length)) < length:
                break
            frames.append(frame)
            at = source.tell()
        return at

    def _learn_length(self, line: bytes) -> int:
        """0 for any but the usual header of a frame within the limit."""
        found = _USUAL(line)
        if not found or (length := int(found[1])) > self._limit:
            return 0
        if len(self._lengths) < 4096:
            self._lengths[line] = length
        return length

    def _read_header(self, line: bytes) -> None:
        if not line.strip():
            self._length, self._announced = self._announced, None
        elif found := _LENGTH.search(line):
            self._announced = int(found[1])
            if self._announced > self._limit:
                raise too_large(self._limit)
        else:
            log.info("Skipped a line from the agent that is not part of a message: %r", trace.excerpt(line))

    def pack(self, frame: bytes) -> bytes:
        return b"Content-Length: %d\r\n\r\n%b" % (len(frame), frame)
