"""A web server on loopback, which serves a folder by byte ranges and can be made to misbehave."""

import contextlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    """`server.fault(start)` names what goes wrong with a request."""

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        server = self.server
        server.paths.append(self.path)
        file = server.folder / unquote(self.path.partition("?")[0]).lstrip("/")
        if not file.is_file():
            return self.reply(
                server.status_if_missing, b"<html>Not found", Content_Type="text/html"
            )
        content = file.read_bytes()
        start, last = map(int, re.findall(r"\d+", self.headers["Range"] or f"0-{len(content)}"))
        body, fault = content[start : last + 1], server.fault(start)
        server.served.append(len(body))
        if fault == "failed":
            return self.reply(503, b"")
        if fault == "expired":
            return self.reply(403, b"")
        if fault == "throttled":
            return self.reply(429, b"", Retry_After="1")
        if fault in ("sign-in", "untyped sign-in"):
            kind = "text/html" if fault == "sign-in" else "application/octet-stream"
            return self.reply(200, b"<html>Sign in".ljust(len(body)), Content_Type=kind)
        if fault == "no ranges" or not self.headers["Range"]:
            return self.reply(200, content)
        if fault == "another range":
            start, body = start + 1, content[start + 1 : last + 2]
        body = {"short": body[: max(1, len(body) // 2)], "empty": b""}.get(fault, body)
        extent = f"bytes {start}-{start + len(body) - 1}/{len(content)}"
        version = str(file.stat().st_mtime_ns) if server.has_versions else ""
        self.reply(206, body, -9 if fault == "cut" else None, Content_Range=extent, ETag=version)

    def reply(self, status, body, end=None, **headers):
        self.send_response(status)
        for name, value in {"Content_Length": str(len(body)), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:end])

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *arguments):
        """Clients hang up on bad replies."""


@contextlib.contextmanager
def serving(folder):
    with Server(("127.0.0.1", 0), Handler) as server:
        server.folder, server.paths, server.served = folder, [], []
        server.fault = lambda start: None
        server.status_if_missing, server.has_versions = 404, True
        server.root = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
