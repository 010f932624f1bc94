"""A loopback HTTP server whose answers a test scripts."""

import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer


@dataclass(frozen=True)
class Answer:
    body: bytes = b""
    status: int = 200
    cut: bool = False  # hang up after half the body
    states_length: bool = True
    ranges: bool = False  # whether it sends the rest of the body when asked to
    tag: str = ""
    headers: dict = field(default_factory=dict)


class FileServer(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers, self.asked, self.starts = {}, [], []

    def offer(self, path, *answers):
        """The URL that gives these answers in turn, and the last one ever after."""
        self.answers[f"/{path}"] = list(answers)
        return f"http://127.0.0.1:{self.server_port}/{path}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        answers = self.server.answers[self.path]
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        resumes = answer.ranges and self.headers.get("If-Range", answer.tag) == answer.tag
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if resumes else 0
        self.server.starts.append(start)
        body, size = answer.body[start:], len(answer.body)
        self.send_response((206 if body else 416) if start else answer.status)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        for header in answer.headers.items():
            self.send_header(*header)
        if answer.tag:
            self.send_header("ETag", answer.tag)
        if answer.states_length:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with suppress(ConnectionError):  # a client may want only the first bytes
            self.wfile.write(body[: len(body) // 2] if answer.cut else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with FileServer() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
