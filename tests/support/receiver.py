"""A web server on loopback that keeps what it is sent."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def receiver():
    """Yields a list and the address. A POST adds its JSON to the list, and a GET its path."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self._take(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def do_GET(self):
            self._take(self.path)

        def _take(self, content):
            received.append(content)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield received, f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
