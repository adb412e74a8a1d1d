"""A stand-in for Binance's archive, on the loopback interface."""

import hashlib
import io
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Archive(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests = {}, []
        self.faults = []  # one for each of the next requests for a zip: "cut", "corrupt" or a status
        self.honours_ranges = True

    def publish(self, path, text):
        packed = io.BytesIO()
        name = path.rpartition("/")[2]
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr(name.replace(".zip", ".csv"), text)
        self.files[f"/{path}"] = packed.getvalue()
        self.files[f"/{path}.CHECKSUM"] = (
            f"{hashlib.sha256(packed.getvalue()).hexdigest()}  {name}\n".encode()
        )


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, fault = self.server, None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * server.honours_ranges
        if self.path.endswith(".zip"):
            server.requests.append(start)
            fault = server.faults.pop(0) if server.faults else None
        if self.path not in server.files or isinstance(fault, int):
            self.send_error(fault or 404)
            return
        body = server.files[self.path][start:]
        self.send_response(416 if not body else 206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write({"cut": body[: len(body) // 2], "corrupt": body[::-1], None: body}[fault])

    def log_message(self, *_):
        pass


@contextmanager
def serving_archive():
    with Archive() as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
