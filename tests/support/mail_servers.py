"""Real mail servers on loopback ports: Dovecot 2.3 for IMAP and aiosmtpd for SMTP, with a private CA."""

import grp
import imaplib
import os
import pwd
import socket
import ssl
import subprocess
import tempfile
from contextlib import ExitStack
from email import message_from_bytes, policy
from pathlib import Path

import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from support.polling import wait_until
from support.required_programs import require_program

HOST = "127.0.0.1"
PASSWORD = "mail-test"

_DOVECOT_CONFIGURATION = """
base_dir = {directory}/run
state_dir = {directory}/state
log_path = {directory}/log
protocols = imap
listen = {host}
ssl = required
ssl_cert = <{directory}/server.pem
ssl_key = <{directory}/server.pem
auth_failure_delay = 0
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
mail_location = maildir:~/Maildir
mail_fsync = never
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={directory}/mail/%u
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {starttls_port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class MailServers:
    """A context manager. Every user name has a mailbox, and `PASSWORD` is its password.

    `imap_ports` and `smtp_ports` map "tls" and "starttls" to a port. The SMTP server keeps what it accepts in
    `sent_messages`, as pairs of the envelope's recipients and the message.
    """

    def __init__(self):
        self._program = require_program("dovecot", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
        self.sent_messages = []
        self.smtp_failures = []  # the replies to the next RCPT commands

    def __enter__(self):
        with ExitStack() as stack:
            # The path is short, because it is the prefix of Unix socket paths.
            self._directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mail")))
            self._directory.chmod(0o755)
            authority = trustme.CA()
            self.ca_file = self._directory / "ca.pem"
            authority.cert_pem.write_to_path(self.ca_file)
            certificate = authority.issue_cert(HOST)
            certificate.private_key_and_cert_chain_pem.write_to_path(self._directory / "server.pem")
            self._client_context = ssl.create_default_context(cafile=self.ca_file)
            self._start_smtp_servers(stack, certificate)
            self._start_dovecot(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def connect_imap(self, user):
        client = imaplib.IMAP4_SSL(HOST, self.imap_ports["tls"], ssl_context=self._client_context)
        client.login(user, PASSWORD)
        return client

    def deliver_messages(self, user, *messages):
        """Put `messages`, which are bytes, into the inbox of `user`."""
        with self.connect_imap(user) as client:
            for message in messages:
                client.append("INBOX", None, None, message)

    def disconnect_user(self, user):
        self._run_doveadm("kick", user)

    def set_uid_validity(self, user, uid_validity):
        self._run_doveadm("mailbox", "update", "-u", user, "--uid-validity", str(uid_validity), "INBOX")

    def _run_doveadm(self, *arguments):
        subprocess.run(["doveadm", "-c", self._directory / "dovecot.conf", *arguments], check=True)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.smtp_failures:
            return self.smtp_failures.pop(0)
        if not session.authenticated:
            return "530 5.7.0 Authentication required"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.sent_messages.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"

    def _start_smtp_servers(self, stack, certificate):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        certificate.configure_cert(context)
        options = {
            "tls": {"ssl_context": context, "auth_require_tls": False},
            "starttls": {"tls_context": context, "require_starttls": True},
        }
        self.smtp_ports = {}
        for security, tls_options in options.items():
            port = self.smtp_ports[security] = _find_free_port()
            controller = Controller(
                self, HOST, port, server_hostname=HOST, ready_timeout=60, authenticator=_check_password, **tls_options
            )
            controller.start()
            stack.callback(controller.stop)

    def _start_dovecot(self, stack):
        account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())  # it refuses root
        (self._directory / "mail").mkdir()
        os.chown(self._directory / "mail", account.pw_uid, account.pw_gid)
        self.imap_ports = {"tls": _find_free_port(), "starttls": _find_free_port()}
        configuration = _DOVECOT_CONFIGURATION.format(
            directory=self._directory,
            host=HOST,
            user=account.pw_name,
            group=grp.getgrgid(account.pw_gid).gr_name,
            password=PASSWORD,
            tls_port=self.imap_ports["tls"],
            starttls_port=self.imap_ports["starttls"],
        )
        (self._directory / "dovecot.conf").write_text(configuration)
        process = stack.enter_context(subprocess.Popen([self._program, "-F", "-c", self._directory / "dovecot.conf"]))
        stack.callback(process.terminate)
        wait_until(lambda: (self._directory / "run" / "master.pid").exists() or process.poll() is not None)
        assert process.poll() is None, "Dovecot did not start. The configuration is for version 2.3."


def _check_password(server, session, envelope, mechanism, credentials):
    return AuthResult(success=credentials.password.decode() == PASSWORD, handled=False)


def _find_free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]
