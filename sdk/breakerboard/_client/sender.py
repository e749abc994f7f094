"""Sends the buffer in batches, and sends a batch again until the server has it."""

from __future__ import annotations

import gzip
import threading
from collections.abc import Callable
from datetime import UTC, datetime

import msgspec

from breakerboard._client.buffer import Buffered, SendBuffer
from breakerboard._client.http import HttpClient
from breakerboard._protocol.records import Receipt

EVERY_S = 0.5
GZIP_OVER = 16_384


class Sender:
    def __init__(self, server: HttpClient, buffer: SendBuffer, epoch: Callable[[], float]) -> None:
        self._server = server
        self._buffer = buffer
        self._epoch = epoch
        self._in_hand: list[tuple[str, list[Buffered]]] = []
        self._stopping = False
        self._resume = threading.Event()
        self.finished = threading.Event()

    @property
    def unsent(self) -> int:
        return sum(map(len, self._buffer.queues.values())) + sum(len(batch) for _, batch in list(self._in_hand))

    def run(self) -> None:
        while not self._stopping:
            self._buffer.batch_ready.wait(EVERY_S)
            self._buffer.batch_ready.clear()
            if pause_s := self._try_flush():
                self._resume.wait(pause_s)
                self._resume.clear()
        for _ in range(3):
            # A server that is busy may yet take it. One that is gone must not hold up the app's exit.
            if not (pause_s := self._try_flush(patient=False)) or pause_s > 1.5:
                break
            self._resume.clear()
            self._resume.wait(pause_s)
        self._server.close()
        self.finished.set()

    def resume(self) -> None:
        """The server is back: cut a pause short."""
        self._resume.set()

    def stop(self) -> None:
        """Send what is left, and end."""
        self._stopping = True
        self._buffer.batch_ready.set()
        self._resume.set()

    def _try_flush(self, *, patient: bool = True) -> float:
        """How long to pause before the next try: 0 if nothing failed."""
        try:
            if not self._in_hand:
                self._pick_up()
            while self._in_hand:
                self._send(*self._in_hand[-1])
                self._server.recovered()
                # Less than a batch waits for the next round, or steady traffic would cost a request for each record.
                if not self._in_hand and (self._stopping or self._buffer.has_batch):
                    self._pick_up()
        except Exception as error:
            return self._server.pause_s(error) if patient else getattr(error, "wait_s", None) or 0.05
        return 0

    def _pick_up(self) -> None:
        self._in_hand = [(route, batch) for route in ("scores", "requests") if (batch := self._buffer.take(route))]

    def _send(self, route: str, batch: list[Buffered]) -> None:
        body, headers = _body(batch, self._epoch()), {}
        if len(body) > GZIP_OVER:
            body, headers = gzip.compress(body, 1), {"Content-Encoding": "gzip"}
        response = self._server.request("POST", route, content=body, headers=headers)
        if response.status_code == 413 and len(batch) > 1:
            half = len(batch) // 2
            self._in_hand[-1:] = [(route, batch[half:]), (route, batch[:half])]
            return
        if not response.is_success:
            self._buffer.drop(len(batch), f"the server refused a batch with {response.status_code}")
        elif rejected := msgspec.json.decode(response.content, type=Receipt).rejected:
            self._buffer.drop(len(rejected), f"the server rejected a record: {rejected[0].error:.200}")
        self._in_hand.pop()


def _body(batch: list[Buffered], epoch: float) -> bytes:
    """Times are put in only now, by the server's clock, so a wrong or shifting local one moves no record."""
    encode, at_time = msgspec.json.encode, datetime.fromtimestamp
    items = [
        item if at is None else b'{"time":%b,%b' % (encode(at_time(epoch + at, UTC)), item[1:]) for at, item in batch
    ]
    return b"[%b]" % b",".join(items)
