"""Sends notifications to the Apprise URLs in `notify.urls`."""

from scholiast.core.errors import ScholiastError
from scholiast.core.redaction.redactor import Redactor
from scholiast.core.settings.schema import Settings


def send_notification(settings: Settings, title: str, body: str) -> None:
    """Send `title` and `body` as plain text, with secrets redacted. Without `notify.urls`, nothing is sent.

    An invalid URL raises `ScholiastError` only after the notification has been sent to the valid ones.
    """
    if not settings.notify.urls:
        return
    from apprise import Apprise, NotifyFormat

    targets = Apprise()
    invalid_positions = []  # a URL can contain a token, so errors give its position instead
    for position, url in enumerate(settings.notify.urls, 1):
        if not targets.add(url):
            invalid_positions.append(position)
    redact = Redactor(settings.list_secrets())
    if len(targets) and not targets.notify(body=redact(body), title=redact(title), body_format=NotifyFormat.TEXT):
        raise ScholiastError("A notification could not be delivered to every URL in notify.urls. Check the URLs.")
    if invalid_positions:
        raise ScholiastError(f"URL {invalid_positions[0]} in notify.urls is not a valid Apprise URL. Correct it.")
