"""Serves a folder with byte ranges, and limits the speed of each connection and of all together.

python slow_server.py FOLDER MB_PER_SECOND_EACH MB_PER_SECOND_IN_ALL

It prints its port.
"""

from __future__ import annotations

import contextlib
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

BLOCK = 2**19
#: How much of the time that a link has stood idle it may make up for.
BURST_SECONDS = 0.05


class Link:
    def __init__(self, megabytes_per_second: str) -> None:
        self._rate, self._free, self._lock = (
            float(megabytes_per_second) * 1e6,
            0.0,
            threading.Lock(),
        )

    def book(self, count: int) -> float:
        """Returns when these bytes will have passed."""
        with self._lock:
            self._free = max(self._free, time.monotonic() - BURST_SECONDS) + count / self._rate
            return self._free


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments: object) -> None:
        pass

    def do_HEAD(self) -> None:
        self.begin()

    def do_GET(self) -> None:
        path, part = self.begin()
        own = Link(EACH)
        with contextlib.suppress(OSError), path.open("rb") as file:
            for start in part[::BLOCK]:
                count = min(BLOCK, part.stop - start)
                time.sleep(max(0, max(own.book(count), WHOLE.book(count)) - time.monotonic()))
                self.connection.sendfile(file, start, count)

    def begin(self) -> tuple[Path, range]:
        """Send the headers. Returns the file, and the part of it to send."""
        path = (FOLDER / unquote(urlsplit(self.path).path).lstrip("/")).resolve()
        found = path.is_file() and path.is_relative_to(FOLDER)
        size = path.stat().st_size if found else 0
        part = range(size)
        asked = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if found and asked:
            part = part[int(asked[1]) : int(asked[2] or size) + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {part.start}-{part.stop - 1}/{size}")
        else:
            self.send_response(200 if found else 404)
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        return path, part


if __name__ == "__main__":
    FOLDER, EACH, WHOLE = Path(sys.argv[1]).resolve(), sys.argv[2], Link(sys.argv[3])
    ThreadingHTTPServer.request_queue_size = 256
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
