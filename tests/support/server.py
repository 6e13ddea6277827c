"""A web server on loopback, for channels and wheel indexes, that can be told to misbehave."""

import base64
import contextlib
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit


@contextlib.contextmanager
def serving(folder, password=None, token=None):
    """The server's `faults` map a part of a path to what its next requests get, in order."""

    class Handler(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=str(folder))

        def log_message(self, *arguments):
            pass

        def do_GET(self):
            self.path = urlsplit(self.path).path
            basic = "Basic " + base64.b64encode(f"user:{password}".encode()).decode()
            if password and self.headers.get("Authorization") != basic:
                return self.send_error(401)
            if token and not self.path.startswith(f"/t/{token}/"):
                return self.send_error(403)
            self.path = self.path.removeprefix(f"/t/{token}")
            server.seen.append((self.path, self.headers.get("Range")))
            fault = next(
                (each.pop(0) for part, each in server.faults.items() if part in self.path and each),
                None,
            )
            if isinstance(fault, int):
                return self.send_error(fault)
            path = Path(self.translate_path(self.path))
            return self.send_file(path.read_bytes(), fault) if path.is_file() else super().do_GET()

        def send_file(self, data, fault):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(data) - start))
            self.end_headers()
            body = data[start:][::-1] if fault == "corrupt" else data[start:]
            with contextlib.suppress(OSError):
                self.wfile.write(body[: len(body) * 3 // 4] if fault in ("drop", "stall") else body)
                if fault == "stall":
                    server.stalled.set()
                    server.release.wait(30)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen, server.faults = [], {}
    server.stalled, server.release = threading.Event(), threading.Event()
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.release.set()
        server.shutdown()
        server.server_close()
