"""Holds a port on loopback for a web server that is started only when someone visits."""

import socketserver
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

_PAGE = "/status"


class Doorbell(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, start_server: Callable[[int], None]) -> None:
        """`start_server(port)` is called for each early visit, and returns once it listens."""
        super().__init__(("127.0.0.1", 0), _Visit)
        self.start_server, self.port = start_server, self.server_address[1]
        self.link = f"http://127.0.0.1:{self.port}{_PAGE}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A visitor who hangs up is no concern of the run."""


class _Visit(BaseHTTPRequestHandler):
    server: Doorbell

    def do_GET(self) -> None:
        self.server.close()
        try:
            self.server.start_server(self.server.port)
        except Exception as error:
            self.send_error(HTTPStatus.INTERNAL_SERVER_ERROR, explain=str(error))
            return
        # The port stays the same, so this also works through a forwarded one.
        self.send_response(HTTPStatus.TEMPORARY_REDIRECT)
        self.send_header("Location", _PAGE)
        self.end_headers()

    def log_message(self, format: str, *args: Any) -> None:
        """Stderr is for the run's progress."""
