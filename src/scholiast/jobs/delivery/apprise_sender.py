"""Sends a delivery to an Apprise URL."""

import mimetypes
import re
from pathlib import PurePath
from urllib.parse import unquote

from apprise import Apprise, NotifyFormat, OverflowMode
from apprise.attachment.memory import AttachMemory

from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import PLACEHOLDER
from scholiast.jobs.delivery.message import DeliveryMessage

_URL_COMPONENT = re.compile(r"[^:/@?&=#,]{4,}")


def send_to_url(url: str, message: DeliveryMessage) -> None:
    """Send `message` as plain text, or raise a `ScholiastError` that contains no part of `url`."""
    service = Apprise.instantiate(url)
    if service is None:
        raise ScholiastError("Its URL in notify.targets is not a valid Apprise URL.")
    if service.overflow_mode == OverflowMode.UPSTREAM:  # the service would cut or reject a long message
        service.overflow_mode = OverflowMode.SPLIT
    body = message.body
    attachments = []
    if service.attachment_support:
        attachments = [
            AttachMemory(file.content, PurePath(file.name).name, mimetypes.guess_file_type(file.name)[0])
            for file in message.files
        ]
    elif message.files:
        body += f"\nNot attached, as this service accepts no files: {', '.join(file.name for file in message.files)}"
    result = Apprise(service).notify(body, message.title, body_format=NotifyFormat.TEXT, attach=attachments or None)
    with result:
        if not result:
            warnings = " ".join(dict.fromkeys(entry.message for entry in result.logs()))
            raise ScholiastError(_remove_url_components(warnings, url) or "The service did not accept the message.")


def _remove_url_components(text: str, url: str) -> str:
    """Services put their tokens in any component of `url`, including the host."""
    components = _URL_COMPONENT.findall(url.partition("://")[2])
    for component in sorted({*components, *map(unquote, components)}, key=len, reverse=True):
        text = text.replace(component, PLACEHOLDER)
    return text
