"""A mail server on loopback, whose password is `right`."""

import ssl
from contextlib import contextmanager
from email import message_from_bytes, policy

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from coexist_platform.embedded.ports import free_port


@contextmanager
def mail_server(security, ca_file):
    authority, tls, received = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(ca_file)

    class Inbox:
        async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
            received.append(
                (envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default))
            )
            return "250 OK"

    def authenticate(*arguments):
        return AuthResult(success=arguments[-1].password == b"right", handled=False)

    secured = {"starttls": {"tls_context": tls}, "tls": {"ssl_context": tls}, "none": {}}[security]
    options = {"authenticator": authenticate, "auth_require_tls": False, **secured}
    server = Controller(Inbox(), hostname="127.0.0.1", port=free_port(), **options)
    server.start()
    try:
        yield server.port, received
    finally:
        server.stop()
