"""The Discord adapter, on discord.py."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from io import BytesIO
from typing import Any

import aiohttp
import discord
from discord.gateway import DiscordWebSocket
from discord.http import Route
from yarl import URL

from scholiast.core.errors import ScholiastError
from scholiast.core.settings.schema import BotSettings
from scholiast.gateway.adapter import (
    Adapter,
    ButtonPress,
    Chat,
    IncomingFile,
    IncomingMessage,
    OutgoingMessage,
    Receiver,
    TransientError,
)
from scholiast.gateway.adapters.discord_messages import escape_text, format_discord_markdown
from scholiast.gateway.adapters.group_chat import follow_thread, is_thread_followed, split_block_quotes
from scholiast.gateway.adapters.message_feed import MessageFeed, log_history_refusal

type _GuildChannel = discord.TextChannel | discord.VoiceChannel | discord.Thread

_USER_MESSAGE_TYPES = (discord.MessageType.default, discord.MessageType.reply)
_GUILD_TIMEOUT_SECONDS = 30
_REJECTED_TOKEN_MESSAGE = "Discord refused gateway.discord.token. Reset the bot's token in the Developer Portal."
_FATAL_CLOSE_MESSAGES = {
    4004: _REJECTED_TOKEN_MESSAGE,
    4014: "Discord refused the connection. Enable Message Content Intent for the bot in the Developer Portal.",
}


def create_adapter(settings: BotSettings) -> Adapter:
    if not settings.token:
        raise ScholiastError("Set gateway.discord.token or DISCORD_BOT_TOKEN to the bot's token.")
    for user in settings.allowed_users:
        if not str(user).isdecimal():
            raise ScholiastError(f"gateway.discord.allowed_users has {user!r}. Use the numeric user id.")
    return DiscordAdapter(settings)


class DiscordAdapter:
    max_text_length = 2000
    max_file_bytes = 10 * 1024 * 1024
    authenticates_senders = True
    deduplicates_sends = True  # by nonce, which Discord keeps for a few minutes
    combines_files = False

    def __init__(self, settings: BotSettings) -> None:
        self._settings = settings
        self._allowed_users = {int(user) for user in settings.allowed_users}
        self._client: _Client | None = None

    def format_markdown(self, markdown: str) -> str:
        return format_discord_markdown(markdown)

    async def receive_updates(self, receiver: Receiver) -> None:
        # discord.py has no parameters for its URLs, and warns about the voice packages unless these flags are off.
        Route.BASE = f"{self._settings.base_url.rstrip('/') or 'https://discord.com'}/api/v10"
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        try:
            with _translate_errors("the connection"):
                async with _Client(receiver, self._allowed_users) as client:
                    await client.login(self._settings.token)
                    _, gateway_url, _ = await client.http.get_bot_gateway()
                    DiscordWebSocket.DEFAULT_GATEWAY = URL(gateway_url)
                    self._client = client
                    await client.process_events()
        finally:
            self._client = None

    async def send_message(self, message: OutgoingMessage) -> None:
        with _translate_errors(f"a message to {message.chat.id}"):
            channel = await self._get_channel(message.chat)
            options: dict[str, Any] = {}
            if message.reply_context:
                options["reference"] = discord.MessageReference(
                    message_id=int(message.reply_context), channel_id=channel.id, fail_if_not_exists=False
                )
            if message.buttons:
                options["view"] = view = discord.ui.View(timeout=None)
                for button in message.buttons:
                    view.add_item(discord.ui.Button(label=button.label, custom_id=button.data))
                view.stop()  # `on_interaction` handles presses, also after a restart, so the library need not keep it
            if message.files:
                options["files"] = [discord.File(BytesIO(file.data), file.name) for file in message.files]
            try:
                await channel.send(message.text or None, nonce=message.key, suppress_embeds=True, **options)
            except RuntimeError as error:  # aiohttp's error for a session that was closed during a rate limit
                raise TransientError("Discord is not connected.") from error

    async def show_typing(self, chat: Chat) -> None:
        with _translate_errors("the typing indicator"):
            await (await self._get_channel(chat)).typing()

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    async def _get_channel(self, chat: Chat) -> discord.PartialMessageable | discord.DMChannel:
        """Return the channel or thread `chat`. The id of a listed user denotes their direct messages."""
        channel_id = chat.thread_id or chat.id
        if not channel_id.isdecimal():
            raise ScholiastError(f"{channel_id!r} is not a Discord id. Use the numeric id of a channel or a user.")
        if self._client is None or self._client.is_closed():
            raise TransientError("Discord is not connected.")
        if int(channel_id) in self._allowed_users:
            return await self._client.create_dm(discord.Object(channel_id))
        return self._client.get_partial_messageable(int(channel_id))


class _Client(discord.Client):
    """One login, which passes its events to `receiver`."""

    def __init__(self, receiver: Receiver, allowed_users: set[int]) -> None:
        intents = discord.Intents(guilds=True, guild_messages=True, dm_messages=True, message_content=True)
        super().__init__(intents=intents, allowed_mentions=discord.AllowedMentions.none(), max_messages=None)
        self._receiver = receiver
        self._allowed_users = allowed_users
        self._feed = MessageFeed(receiver, self._handle_message, self._fetch_history)

    async def process_events(self) -> None:
        """Run until the connection or the feed fails. The library resumes a session itself if Discord allows it."""
        await self._feed.process_messages(self.connect(reconnect=False))

    async def on_connect(self) -> None:
        self._feed.request_history()
        self._receiver.report_connected(str(self.user))

    async def on_message(self, message: discord.Message) -> None:
        self._feed.add_message(message)

    async def on_interaction(self, interaction: discord.Interaction) -> None:
        if interaction.type is not discord.InteractionType.component or interaction.channel is None:
            return
        await interaction.response.defer()  # Discord allows three seconds
        data: dict[str, Any] = dict(interaction.data or {})
        press = ButtonPress(
            chat_id=_get_chat(interaction.channel).id, sender_id=str(interaction.user.id), data=data["custom_id"]
        )
        if result := await self._receiver.receive_button_press(press):
            await interaction.followup.send(escape_text(result), ephemeral=True, suppress_embeds=True)

    async def _handle_message(self, message: discord.Message) -> float:
        if message.type in _USER_MESSAGE_TYPES and not message.author.bot and not message.webhook_id:
            await self._receiver.receive_message(self._convert_message(message))
        return message.created_at.timestamp()

    def _convert_message(self, message: discord.Message) -> IncomingMessage:
        assert self.user
        chat = _get_chat(message.channel)
        is_private = isinstance(message.channel, discord.DMChannel)
        mention_pattern = f"<@!?{self.user.id}> ?"
        if message.guild and message.guild.self_role:  # autocompletion also offers the role with the bot's name
            mention_pattern += f"|<@&{message.guild.self_role.id}> ?"
        content, mention_count = re.subn(mention_pattern, "", message.content)
        if mention_count and message.author.id in self._allowed_users:
            follow_thread(self._receiver, chat, message.created_at.timestamp())
        quoted_messages: list[discord.Message | discord.MessageSnapshot] = [*message.message_snapshots]
        parent = message.reference.resolved if message.reference else None
        if isinstance(parent, discord.Message):
            is_reply_to_bot = parent.author.id == self.user.id
            if not is_reply_to_bot and not quoted_messages:
                quoted_messages.append(parent)
        else:
            is_followed = is_thread_followed(self._receiver, chat, message.created_at.timestamp())
            is_reply_to_bot = is_followed and not content.startswith("<@")
        text, block_quotes = split_block_quotes(content)
        attachments = [*message.attachments, *(file for quoted in quoted_messages for file in quoted.attachments)]
        return IncomingMessage(
            id=str(message.id),
            chat=chat,
            sender_id=str(message.author.id),
            sender_name=message.author.display_name,
            text=text,
            is_private=is_private,
            is_addressed=is_private or mention_count > 0 or is_reply_to_bot,
            quoted_text="\n\n".join(filter(None, [block_quotes, *map(_get_quoted_text, quoted_messages)])),
            files=tuple(IncomingFile(file.filename, file.size, partial(_download_file, file)) for file in attachments),
            reply_context="" if is_private else str(message.id),
        )

    async def _fetch_history(self, start_time: float) -> AsyncIterator[discord.Message]:
        start = discord.Object(discord.utils.time_snowflake(datetime.fromtimestamp(start_time, UTC)))
        for user_id in self._allowed_users:
            with log_history_refusal(), _translate_errors(f"the direct messages of {user_id}"):
                direct_channel = await self.create_dm(discord.Object(user_id))
                async for message in direct_channel.history(limit=None, after=start):
                    yield message
        with suppress(TimeoutError):  # guilds arrive after the connection, except during an outage
            async with asyncio.timeout(_GUILD_TIMEOUT_SECONDS):
                while any(guild.unavailable for guild in self.guilds):
                    await asyncio.sleep(0.05)
        for guild in self.guilds:
            channels: list[_GuildChannel] = [*guild.text_channels, *guild.voice_channels, *guild.threads]
            for channel in channels:
                if (channel.last_message_id or 0) > start.id and _is_visible(channel):
                    with log_history_refusal(), _translate_errors(f"the history of #{channel.name}"):
                        async for message in channel.history(limit=None, after=start):
                            yield message


def _is_visible(channel: _GuildChannel) -> bool:
    """Return whether the bot can view `channel`. Discord lists every channel of a guild, but only visible threads."""
    return isinstance(channel, discord.Thread) or channel.permissions_for(channel.guild.me).view_channel


def _get_chat(channel: discord.abc.Snowflake) -> Chat:
    if isinstance(channel, discord.Thread):
        return Chat(str(channel.parent_id), str(channel.id))
    return Chat(str(channel.id))


def _get_quoted_text(message: discord.Message | discord.MessageSnapshot) -> str:
    parts: list[str | None] = [message.content]
    for embed in message.embeds:
        parts += [embed.title, embed.description, *(f"{field.name}: {field.value}" for field in embed.fields)]
    return "\n".join(filter(None, parts)) or "(no text)"


async def _download_file(attachment: discord.Attachment) -> bytes:
    with _translate_errors("a file download"):
        return await attachment.read()


@contextmanager
def _translate_errors(subject: str) -> Iterator[None]:
    """Convert the library's errors. It has already waited for rate limits, and a send's nonce makes a retry safe."""
    try:
        yield
    except discord.LoginFailure as error:
        raise ScholiastError(_REJECTED_TOKEN_MESSAGE) from error
    except discord.ConnectionClosed as error:
        if error.code in _FATAL_CLOSE_MESSAGES:
            raise ScholiastError(_FATAL_CLOSE_MESSAGES[error.code]) from error
        raise TransientError(f"Discord closed the connection with code {error.code}.") from error
    except discord.HTTPException as error:
        if error.status == 429 or error.status >= 500:
            raise TransientError(f"Discord deferred {subject}: HTTP {error.status}.") from error
        raise ScholiastError(f"Discord refused {subject}: {error.text} (HTTP {error.status}).") from error
    except (aiohttp.ClientError, OSError, discord.GatewayNotFound) as error:
        raise TransientError(f"The connection to Discord failed: {str(error) or type(error).__name__}") from error
