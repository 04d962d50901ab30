"""Gives a real broker the front of Amazon MSK: TLS, and a login by a URL that is signed for AWS."""

import base64
import socket
import socketserver
import struct
from contextlib import contextmanager, suppress
from threading import Thread
from urllib.parse import parse_qsl, urlsplit

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

_HANDSHAKE, _AUTHENTICATE = 17, 36


@contextmanager
def fronting(kafka, tls, access_key, secret_key):
    """Yields its address, and the access keys that have logged in."""
    host, port = kafka["bootstrap.servers"].split(":")
    plain = f"\0{kafka['sasl.username']}\0{kafka['sasl.password']}".encode()
    logins = []

    def translated(request):
        """The broker itself knows only passwords."""
        api, _, _, name_size = struct.unpack_from(">hhih", request)
        header, body = request[: 10 + name_size], request[10 + name_size :]
        if api == _HANDSHAKE and body.endswith(b"OAUTHBEARER"):
            return header + struct.pack(">h", 5) + b"PLAIN"
        if api != _AUTHENTICATE:
            return request
        token = body.partition(b"auth=Bearer ")[2].partition(b"\1")[0]
        is_signed = _is_signed(token, Credentials(access_key, secret_key))
        logins.extend([access_key] * is_signed)
        password = plain if is_signed else b"\0nobody\0wrong"
        return header + struct.pack(">i", len(password)) + password

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            own, ours = (
                host.encode() + struct.pack(">i", at)
                for at in (int(port), server.server_address[1])
            )
            with (
                suppress(OSError),
                tls.wrap_socket(self.request, server_side=True) as client,
                socket.create_connection((host, int(port))) as broker,
            ):
                while request := _receive(client):
                    _send(broker, translated(request))
                    _send(client, _receive(broker).replace(own, ours))

    socketserver.ThreadingTCPServer.daemon_threads = True
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", logins
        finally:
            server.shutdown()


def _is_signed(token, credentials):
    url = urlsplit(base64.urlsafe_b64decode(token + b"==").decode())
    query = dict(parse_qsl(url.query))
    signature = query.pop("X-Amz-Signature")
    del query["User-Agent"]
    request = AWSRequest("GET", f"https://{url.netloc}/", params=query)
    request.context["timestamp"] = query["X-Amz-Date"]
    signer = SigV4QueryAuth(credentials, "kafka-cluster", url.netloc.split(".")[1])
    text = signer.string_to_sign(request, signer.canonical_request(request))
    return (
        query["Action"] == "kafka-cluster:Connect" and signer.signature(text, request) == signature
    )


def _receive(connection):
    return _exactly(connection, int.from_bytes(_exactly(connection, 4)))


def _exactly(connection, size):
    data = b""
    while len(data) < size and (more := connection.recv(size - len(data))):
        data += more
    return data


def _send(connection, message):
    connection.sendall(len(message).to_bytes(4) + message)
