"""Blocking IMAP and SMTP clients, with verified TLS."""

import imaplib
import re
import smtplib
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self
from urllib.parse import urlsplit

from scholiast.core.errors import ScholiastError
from scholiast.gateway.adapter import TransientError, UnconfirmedSendError

_TIMEOUT_SECONDS = 60
_DEFAULT_PORTS = {"imap": 143, "imaps": 993, "smtp": 587, "smtps": 465}
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_TRANSIENT_LOGIN_CODES = ("[UNAVAILABLE]", "[INUSE]", "[LIMIT]", "[SERVERBUG]")  # RFC 5530


@dataclass(frozen=True)
class MailServer:
    host: str
    port: int
    has_implicit_tls: bool  # if false, STARTTLS is required, unless a server on this machine does not offer it

    @classmethod
    def from_url(cls, url: str, protocol: str) -> Self:
        """Parse `url`, which is the setting `PROTOCOL_url`."""
        with suppress(ValueError):
            parts = urlsplit(url)
            is_origin = parts.username is None and not parts.path.strip("/")
            if parts.scheme in (protocol, f"{protocol}s") and parts.hostname and is_origin:
                return cls(parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme], parts.scheme != protocol)
        raise ScholiastError(
            f"Set gateway.email.{protocol}_url to {protocol}s://HOST[:PORT], or {protocol}://HOST[:PORT] for STARTTLS."
        )

    def needs_starttls(self, is_offered: bool) -> bool:
        if self.has_implicit_tls:
            return False
        if not is_offered and self.host not in _LOOPBACK_HOSTS:
            raise ScholiastError(f"{self.host}:{self.port} does not offer STARTTLS, so the password was not sent.")
        return is_offered


@dataclass(frozen=True)
class MailAccount:
    username: str
    password: str
    tls_context: ssl.SSLContext

    def __repr__(self) -> str:
        return f"MailAccount({self.username!r})"


@dataclass(frozen=True)
class MessageSummary:
    header: bytes
    size: int  # in bytes
    arrival_time: float


class Inbox:
    """A read-only IMAP session on INBOX. It changes no flags, so a mail client can share the account."""

    def __init__(self, server: MailServer, account: MailAccount) -> None:
        self._server = server
        with _translate_errors(server):
            if server.has_implicit_tls:
                self._client: imaplib.IMAP4 = imaplib.IMAP4_SSL(
                    server.host, server.port, ssl_context=account.tls_context, timeout=_TIMEOUT_SECONDS
                )
            else:
                self._client = imaplib.IMAP4(server.host, server.port, timeout=_TIMEOUT_SECONDS)
            try:
                self._log_in(account)
                _check_response(self._client.select("INBOX", readonly=True))
            except BaseException:
                self.close()
                raise
        self.uid_validity = int(self._client.response("UIDVALIDITY")[1][0] or 0)

    def get_last_uid(self) -> int:
        return max(self._search_uids("UID", "*"), default=0)

    def list_uids_after(self, last_uid: int) -> list[int]:
        # A range that ends in "*" always includes the last message.
        return [uid for uid in self._search_uids("UID", f"{last_uid + 1}:*") if uid > last_uid]

    def list_uids_since(self, start_time: float) -> list[int]:
        """Return the messages that arrived since `start_time`. SEARCH compares dates, in the server's time zone."""
        date = imaplib.Time2Internaldate(datetime.fromtimestamp(start_time - 24 * 3600, UTC)).strip('"').split()[0]
        uids = self._search_uids("SINCE", date)
        return [uid for uid in uids if (summary := self.fetch_summary(uid)) and summary.arrival_time >= int(start_time)]

    def fetch_summary(self, uid: int) -> MessageSummary | None:
        """Return None if the message was deleted."""
        attributes, header = self._fetch_section(uid, "(RFC822.SIZE INTERNALDATE BODY.PEEK[HEADER])")
        size = re.search(rb"RFC822\.SIZE (\d+)", attributes)
        arrival_time = imaplib.Internaldate2tuple(attributes)
        if not header or size is None or arrival_time is None:
            return None
        return MessageSummary(header, int(size[1]), time.mktime(arrival_time))

    def fetch_message(self, uid: int) -> bytes:
        return self._fetch_section(uid, "(BODY.PEEK[])")[1]

    def close(self) -> None:
        """Close the socket, which also interrupts a command on another thread."""
        with suppress(OSError):
            self._client.shutdown()

    def _log_in(self, account: MailAccount) -> None:
        if self._server.needs_starttls("STARTTLS" in self._client.capabilities):
            self._client.starttls(account.tls_context)
        try:
            self._client.login(account.username, account.password)
        except imaplib.IMAP4.error as error:
            if isinstance(error, imaplib.IMAP4.abort) or any(code in str(error) for code in _TRANSIENT_LOGIN_CODES):
                raise
            raise ScholiastError(
                f"{self._server.host} refused the IMAP login of {account.username}: {error}. "
                "Check gateway.email.username and gateway.email.password."
            ) from error

    def _search_uids(self, *criteria: str) -> list[int]:
        with _translate_errors(self._server):
            self._client.noop()  # some servers report new messages only to this command
            lines = _check_response(self._client.uid("SEARCH", *criteria))
        return sorted(int(uid) for line in lines if line for uid in line.split())

    def _fetch_section(self, uid: int, items: str) -> tuple[bytes, bytes]:
        """Return the attributes in the response, which can precede or follow the section, and the section."""
        with _translate_errors(self._server):
            parts = _check_response(self._client.uid("FETCH", str(uid), items))
        attributes = b" ".join(part[0] if isinstance(part, tuple) else part for part in parts if part)
        return attributes, next((part[1] for part in parts if isinstance(part, tuple)), b"")


def check_smtp_login(server: MailServer, account: MailAccount) -> None:
    with _open_smtp(server, account):
        pass


def send_mail(
    server: MailServer, account: MailAccount, sender: str, recipient: str, data: bytes, before_write: Callable[[], None]
) -> None:
    """Send `data`, and call `before_write` at the last point at which the server cannot have accepted it."""
    with _open_smtp(server, account) as client:
        _check_reply(*client.mail(sender))
        _check_reply(*client.rcpt(recipient))
        before_write()
        try:
            reply = client.data(data)
        except smtplib.SMTPServerDisconnected as error:
            raise UnconfirmedSendError(f"{server.host} disconnected before it confirmed the message.") from error
        _check_reply(*reply)


@contextmanager
def _open_smtp(server: MailServer, account: MailAccount) -> Iterator[smtplib.SMTP]:
    with _translate_errors(server):
        # By default smtplib looks up this machine's name, which can block, and discloses it in a Received header.
        options: dict[str, Any] = {"local_hostname": "[127.0.0.1]", "timeout": _TIMEOUT_SECONDS}
        if server.has_implicit_tls:
            client: smtplib.SMTP = smtplib.SMTP_SSL(server.host, server.port, context=account.tls_context, **options)
        else:
            client = smtplib.SMTP(server.host, server.port, **options)
        with closing(client):
            client.ehlo_or_helo_if_needed()
            if server.needs_starttls(client.has_extn("starttls")):
                client.starttls(context=account.tls_context)
                client.ehlo_or_helo_if_needed()
            if client.has_extn("auth"):
                client.login(account.username, account.password)
            yield client
            with suppress(OSError):  # the message is already accepted
                client.quit()


def _check_response(response: tuple[str, list[Any]]) -> list[Any]:
    status, data = response
    if status != "OK":
        raise imaplib.IMAP4.error(f"{status} {data}")
    return data


def _check_reply(code: int, text: bytes) -> None:
    if not 200 <= code < 300:
        raise smtplib.SMTPResponseException(code, text)


@contextmanager
def _translate_errors(server: MailServer) -> Iterator[None]:
    name = f"{server.host}:{server.port}"
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise ScholiastError(
            f"The certificate of {name} is not valid: {error.verify_message.rstrip('.')}. "
            "For a private certificate authority, set gateway.email.ca_file."
        ) from error
    except smtplib.SMTPResponseException as error:
        text = error.smtp_error.decode(errors="replace") if isinstance(error.smtp_error, bytes) else error.smtp_error
        error_type = ScholiastError if error.smtp_code >= 500 else TransientError
        raise error_type(f"The SMTP server {name} answered {error.smtp_code} {text}") from error
    except (OSError, imaplib.IMAP4.error) as error:
        if type(error) is smtplib.SMTPException:  # no supported authentication mechanism
            raise ScholiastError(f"The SMTP login at {name} failed: {error}") from error
        raise TransientError(f"The connection to {name} failed: {error}") from error
