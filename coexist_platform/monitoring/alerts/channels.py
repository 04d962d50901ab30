"""Sends a digest by webhook or e-mail. A webhook's address is a secret, so no error names it."""

import html
import logging
import smtplib
import ssl
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from typing import Any

import httpx

from coexist_platform.core.errors import Outage
from coexist_platform.io.http import is_loopback
from coexist_platform.monitoring.alerts.digest import Digest
from coexist_platform.project.alert_settings import Channel, Email

# httpx would log each address, wherever a user has turned logging on.
logging.getLogger("httpx").setLevel(logging.WARNING)

_TIMEOUT = 10
_SMTP_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def send(name: str, channel: Channel, digest: Digest) -> None:
    place = f"Alert channel {name}"
    if channel.email:
        _mail(place, channel.email, digest)
    for url, shape in ((channel.slack, _slack), (channel.teams, _teams), (channel.webhook, _plain)):
        if url:
            _post(place, url.get_secret_value(), shape(digest))


def _plain(digest: Digest) -> dict[str, Any]:
    alerts = [alert.facts() for alert in digest.alerts]
    return {"format": 1, "project": digest.project, "text": digest.text, "alerts": alerts}


def _slack(digest: Digest) -> dict[str, Any]:
    return {"text": html.escape(digest.text, quote=False), "mrkdwn": False}


def _teams(digest: Digest) -> dict[str, Any]:
    # A TextRun, unlike a TextBlock, is not read as Markdown.
    runs = [{"text": digest.title, "weight": "Bolder"}, *({"text": line} for line in digest.lines)]
    body = [{"type": "RichTextBlock", "inlines": [{"type": "TextRun", **run}]} for run in runs]
    card = {"type": "AdaptiveCard", "version": "1.4", "body": body}
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def _post(place: str, url: str, body: dict[str, Any]) -> None:
    remedy = "Check its address in resources/."
    try:
        response = httpx.post(url, json=body, timeout=_TIMEOUT, trust_env=not is_loopback(url))
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Outage(place, f"It does not answer ({type(error).__name__}).", remedy) from None
    if not response.is_success:
        raise Outage(place, f"It answers HTTP {response.status_code}.", remedy)


def _mail(place: str, email: Email, digest: Digest) -> None:
    message = EmailMessage()
    message["From"], message["To"] = email.sender, ", ".join(email.to)
    message["Subject"] = " ".join(digest.title.split())
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = make_msgid(domain=email.sender.rpartition("@")[2])
    message.set_content("\n\n".join(digest.lines), cte="quoted-printable")
    try:
        with _connect(email) as server:
            if email.security == "starttls":
                server.starttls(context=ssl.create_default_context(cafile=email.ca_file))
            if email.username:
                server.login(email.username, email.password.get_secret_value())
            server.send_message(message)
    except (OSError, UnicodeError) as error:
        cause = f"{email.host} does not take the message ({type(error).__name__})."
        remedy = "Check its `port`, `security`, credentials and addresses in resources/."
        raise Outage(place, cause, remedy) from None


def _connect(email: Email) -> smtplib.SMTP:
    port = email.port or _SMTP_PORTS[email.security]
    if email.security != "tls":
        return smtplib.SMTP(email.host, port, timeout=_TIMEOUT)
    context = ssl.create_default_context(cafile=email.ca_file)
    return smtplib.SMTP_SSL(email.host, port, timeout=_TIMEOUT, context=context)
