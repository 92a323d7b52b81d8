"""The result of undoing a turn, and the request with which to run that turn again."""

from collections.abc import Sequence
from dataclasses import dataclass

from scholiast.agent.checkpoints.restore import RestoreResult
from scholiast.agent.context_window import get_images
from scholiast.conversations.messages import StoredMessage
from scholiast.models.messages import ImagePart


@dataclass(frozen=True)
class UndoneTurn:
    """To retry the turn, pass `prompt`, `piped` and `images` to `Conversation.send`."""

    prompt: str  # the owner's request, followed by any steering messages
    piped: str
    images: tuple[ImagePart, ...]
    files: RestoreResult | None  # None if the turn has no checkpoint

    @classmethod
    def from_messages(cls, user_messages: Sequence[StoredMessage], files: RestoreResult | None) -> UndoneTurn:
        """Attached files are omitted from `user_messages`, since sending the prompt reads them again."""
        owner_messages = [message for message in user_messages if message.trust == "owner"]
        return cls(
            prompt="\n\n".join(map(_remove_image_labels, owner_messages)),
            piped="\n\n".join(message.text for message in user_messages if message.speaker == "pipe"),
            images=tuple(image for message in owner_messages for image in get_images(message)),
            files=files,
        )


def _remove_image_labels(message: StoredMessage) -> str:
    labels = "\n".join(image.label for image in get_images(message))
    return message.text.removesuffix(labels).rstrip("\n")
