"""A web server on loopback that answers as a test tells it to."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


@contextmanager
def serving(answer, tls=None):
    """`answer` takes the request, and gives a status and a body. Yields the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_PUT = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def webhook(statuses=()):
    """Yields its URL and the bodies it has accepted. It answers `statuses` first, then 200."""
    accepted, statuses = [], iter(statuses)

    def answer(request):
        body = json.loads(request.rfile.read(int(request.headers["Content-Length"])))
        if (status := next(statuses, 200)) == 200:
            accepted.append(body)
        return status, b""

    with serving(answer) as url:
        yield f"{url}/secret-token", accepted
