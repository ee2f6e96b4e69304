"""A notification service on loopback, for Apprise's json:// scheme."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "s3cret-token"


class Phone:
    """Its port is known from the start, and nothing listens there until `start`."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"json://127.0.0.1:{self.port}/{SECRET}"
        self.messages, self.answering, self._server = [], threading.Event(), None
        self.answering.set()

    def start(self):
        phone = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                phone.answering.wait()
                phone.messages.append(message)
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def close(self):
        self.answering.set()
        if self._server:
            self._server.shutdown()
            self._server.server_close()
