"""Whether anyone but an owner can read the results that are delivered to a target."""

from collections.abc import Sequence

from sqlalchemy import Connection, exists, select

from scholiast.core.settings.schema import GatewaySettings, MessagingSettings
from scholiast.jobs.delivery.targets import APPRISE_CHANNEL, get_channel
from scholiast.store.schema.conversations import conversations


def list_shared_targets(connection: Connection, settings: GatewaySettings, targets: Sequence[str]) -> list[str]:
    """Return the chats among `targets` that are not known to be an owner's private chat."""
    return [
        target
        for target in targets
        if get_channel(target) != APPRISE_CHANNEL
        and not _is_owner_target(settings, target)
        and not _has_private_conversation(connection, target)
    ]


def _is_owner_target(settings: GatewaySettings, target: str) -> bool:
    """On every service, a user's id as a target stands for their private chat."""
    service, chat_id, *_ = target.split(":")
    service_settings: MessagingSettings | None = getattr(settings, service)
    if service_settings is None:
        return False
    # Email has no owner by default, so its first allowed user can be anyone.
    owner_ids = (service_settings.owners or ()) if service == "email" else service_settings.get_owner_ids()
    return chat_id.lower() in (str(owner_id).strip().lower() for owner_id in owner_ids)


def _has_private_conversation(connection: Connection, target: str) -> bool:
    """The gateway stores a chat as the origin of a conversation only if it is an owner's private chat."""
    return bool(connection.scalar(select(exists().where(conversations.c.origin == target))))
