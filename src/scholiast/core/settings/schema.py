"""The settings schema. Each field name is a key in `config.toml`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from scholiast.core.redaction.redactor import is_secret_name


class _StrictValidation:
    """Pydantic's `Field(strict=True)`, without importing pydantic when there is no file to validate."""

    def __init__(self, **constraints: int) -> None:
        self._constraints = constraints

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return {**handler(source), **self._constraints, "strict": True}


NonNegativeInt = Annotated[int, _StrictValidation(ge=0)]
NonNegativeFloat = Annotated[float, _StrictValidation(ge=0)]
StrictBool = Annotated[bool, _StrictValidation()]
ToolsetName = Literal[
    "files", "terminal", "web", "browser", "knowledge", "archive", "memory", "skills", "jobs", "delegation"
]
GATEWAY_SECRET_VARIABLES = {  # the environment variable that supplies each key, if the key is empty
    "telegram": {"token": "TELEGRAM_BOT_TOKEN"},
    "slack": {"token": "SLACK_BOT_TOKEN", "app_token": "SLACK_APP_TOKEN"},
    "discord": {"token": "DISCORD_BOT_TOKEN"},
    "email": {"password": "EMAIL_PASSWORD"},
}


class _SettingsTable:
    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012 - an annotation would make it a setting


@dataclass(frozen=True)
class SearchSettings(_SettingsTable):
    """Each encoder is a Hugging Face repository or a directory. An empty name disables it.

    The embedder can also be on a server: `ollama:NAME`, or `compatible:NAME` with `base_url` and `api_key`.
    """

    embedder: str = "sentence-transformers/all-MiniLM-L6-v2"
    reranker: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    base_url: str = ""
    api_key: str = field(default="", repr=False)
    entailment_model: str = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"


@dataclass(frozen=True)
class ModelSettings(_SettingsTable):
    name: str = ""  # PROVIDER:NAME
    base_url: str = ""
    api_key: str = field(default="", repr=False)
    context_tokens: NonNegativeInt | None = None
    max_output_tokens: NonNegativeInt | None = None
    input_price: NonNegativeFloat | None = None  # US dollars per million tokens
    output_price: NonNegativeFloat | None = None
    tool_calls: Literal["auto", "native", "schema"] = "auto"
    thinking: StrictBool = True  # true leaves the default of the model
    vision: StrictBool = True  # if false, no image is sent


@dataclass(frozen=True)
class AgentSettings(_SettingsTable):
    tools: tuple[ToolsetName, ...] = get_args(ToolsetName)
    consult: tuple[str, ...] = ()  # the experts that this expert may consult
    assign: tuple[str, ...] = ()  # the experts that this expert may file board tasks for
    max_steps: NonNegativeInt = 90
    max_seconds: NonNegativeFloat | None = None


@dataclass(frozen=True)
class GrantSettings(_SettingsTable):
    """Permissions beyond the defaults, which need no consent prompt."""

    hosts: tuple[str, ...] = ()  # may be read even if private, and may receive data after taint
    tools: tuple[str, ...] = ()  # may send data out after taint
    read: tuple[str, ...] = ()  # additional paths for the terminal
    write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()  # environment variables passed to the terminal
    network: StrictBool = False  # network access for the terminal


@dataclass(frozen=True)
class BudgetSettings(_SettingsTable):
    run_tokens: NonNegativeInt | None = None
    day_tokens: NonNegativeInt | None = None
    month_tokens: NonNegativeInt | None = None
    run_dollars: NonNegativeFloat | None = None
    day_dollars: NonNegativeFloat | None = None
    month_dollars: NonNegativeFloat | None = None


@dataclass(frozen=True)
class _ApprovalSettings(_SettingsTable):
    write_approval: StrictBool = True  # if false, verified changes that alter no permission are auto-approved


@dataclass(frozen=True)
class MemorySettings(_ApprovalSettings):
    work_characters: NonNegativeInt = 2200  # size limits of the core memories, which are in every prompt
    user_characters: NonNegativeInt = 1375

    def get_character_limit(self, about: str) -> int:
        """Return the size limit of the core memories whose subject is `about`: "user" or "work"."""
        return self.user_characters if about == "user" else self.work_characters


@dataclass(frozen=True)
class SkillSettings(_ApprovalSettings):
    change_words: NonNegativeInt = 150  # the maximum that one run may add to an existing skill
    new_words: NonNegativeInt = 300
    total_words: NonNegativeInt = 2500
    publish: StrictBool = False
    registry: str = ""  # the git repository to publish into
    signing_key: str = ""  # the path of an SSH key
    allowed_signers: str = ""  # a file in ssh-keygen's format; if it is set, `install` requires a signature


@dataclass(frozen=True)
class LearningSettings(_SettingsTable):
    reflect: StrictBool = True
    every_turns: NonNegativeInt = 10
    model: str = ""  # writes the proposals, instead of the main model
    second_opinion: str = ""  # the expert that does the model review, instead of a new context
    replay_tokens: NonNegativeInt = 200_000  # per proposal
    queue_limit: NonNegativeInt = 20
    stale_days: NonNegativeInt = 30


@dataclass(frozen=True)
class WebSettings(_SettingsTable):
    searxng: str = ""  # the URL of a SearXNG server, instead of the default, which needs no key


@dataclass(frozen=True)
class LoginSettings(_SettingsTable):
    url: str  # of the login page; only its origin counts
    username: str
    password: str = field(default="", repr=False)  # a backup omits it

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("url must be an http or https URL, such as https://shop.example.org")


@dataclass(frozen=True)
class BrowserSettings(_SettingsTable):
    executable: str = ""  # by default, the Chromium or Chrome in PATH, and then Playwright's own
    logins: dict[str, LoginSettings] = field(default_factory=dict)


@dataclass(frozen=True)
class NotifySettings(_SettingsTable):
    urls: tuple[str, ...] = field(default=(), repr=False)  # Apprise URLs
    targets: dict[str, str] = field(default_factory=dict, repr=False)  # Apprise URLs for job results, by name


@dataclass(frozen=True)
class McpServerSettings(_SettingsTable):
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict, repr=False)
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    trusted: StrictBool = False
    oauth_scopes: tuple[str, ...] = ()
    oauth_issuer: str = ""
    oauth_client_id: str = ""
    oauth_client_secret: str = field(default="", repr=False)
    oauth_redirect_uri: str = ""
    enabled: StrictBool = True
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # the value of each ${NAME} in the other keys

    def __post_init__(self) -> None:
        if self.enabled and (empty_names := [name for name, value in self.secrets.items() if not value]):
            raise ValueError(f"give secrets.{empty_names[0]} a value, or set enabled = false")
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        if bool(self.oauth_client_id) != bool(self.oauth_issuer):
            raise ValueError("give both oauth_client_id and oauth_issuer, or neither")

    def expand_secrets(self) -> McpServerSettings:
        """Replace each `${NAME}` that is in `secrets`. Others remain, since a shell in `args` may expand them."""

        def expand_text(text: str) -> str:
            return re.sub(r"\$\{(\w+)\}", lambda match: self.secrets.get(match[1], match[0]), text)

        return replace(
            self,
            command=expand_text(self.command),
            args=tuple(map(expand_text, self.args)),
            env={name: expand_text(value) for name, value in self.env.items()},
            url=expand_text(self.url),
            headers={name: expand_text(value) for name, value in self.headers.items()},
        )

    @property
    def supports_oauth(self) -> bool:
        """Whether this is an HTTP server whose settings contain no other credentials for `Authorization`."""
        has_header = any(name.lower() == "authorization" for name in self.headers)
        return bool(self.url) and not has_header and "@" not in urlsplit(self.url).netloc


@dataclass(frozen=True)
class MessagingSettings(_SettingsTable):
    """The keys that every table under `[gateway]` has."""

    enabled: StrictBool = True
    allowed_users: tuple[str | int, ...] = ()
    owners: tuple[str | int, ...] | None = None  # by default, the first of `allowed_users`
    expert: str = ""  # by default, the expert that the gateway was started with
    routes: dict[str, str] = field(default_factory=dict)  # the expert for each CHAT_ID or CHAT_ID:THREAD_ID

    def get_owner_ids(self) -> tuple[str | int, ...]:
        return self.allowed_users[:1] if self.owners is None else self.owners


@dataclass(frozen=True)
class BotSettings(MessagingSettings):
    token: str = field(default="", repr=False)
    base_url: str = ""  # the origin of the API, instead of the service's own

    def __post_init__(self) -> None:
        parts = urlsplit(self.base_url)
        is_origin = parts.scheme in ("http", "https") and parts.hostname and not parts.path.strip("/")
        if self.base_url and not is_origin:
            raise ValueError("base_url must be an http or https origin with no path, such as http://127.0.0.1:8081")


@dataclass(frozen=True)
class SlackSettings(BotSettings):
    app_token: str = field(default="", repr=False)  # for Socket Mode


@dataclass(frozen=True)
class EmailSettings(MessagingSettings):
    address: str = ""
    username: str = ""  # by default, `address`
    password: str = field(default="", repr=False)
    imap_url: str = ""  # such as imaps://imap.example.org
    smtp_url: str = ""  # such as smtps://smtp.example.org
    ca_file: str = ""  # PEM certificates to trust instead of the system's
    poll_seconds: NonNegativeFloat = 15


@dataclass(frozen=True)
class GatewaySettings(_SettingsTable):
    telegram: BotSettings | None = None
    slack: SlackSettings | None = None
    discord: BotSettings | None = None
    email: EmailSettings | None = None

    def list_secrets(self) -> list[str]:
        secrets = [bot.token for bot in (self.telegram, self.slack, self.discord) if bot]
        if self.slack:
            secrets.append(self.slack.app_token)
        if self.email:
            secrets.append(self.email.password)
        return secrets


@dataclass(frozen=True)
class Settings(_SettingsTable):
    model: ModelSettings = field(default_factory=ModelSettings)
    agent: AgentSettings = field(default_factory=AgentSettings)
    grants: GrantSettings = field(default_factory=GrantSettings)
    budget: BudgetSettings = field(default_factory=BudgetSettings)
    memory: MemorySettings = field(default_factory=MemorySettings)
    skills: SkillSettings = field(default_factory=SkillSettings)
    learning: LearningSettings = field(default_factory=LearningSettings)
    web: WebSettings = field(default_factory=WebSettings)
    browser: BrowserSettings = field(default_factory=BrowserSettings)
    notify: NotifySettings = field(default_factory=NotifySettings)
    mcp: dict[str, McpServerSettings] = field(default_factory=dict)
    search: SearchSettings = field(default_factory=SearchSettings)
    gateway: GatewaySettings = field(default_factory=GatewaySettings)

    def get_enabled_mcp_servers(self) -> dict[str, McpServerSettings]:
        """Return the MCP servers to connect to, with their secrets expanded."""
        return {name: server.expand_secrets() for name, server in self.mcp.items() if server.enabled}

    def list_secrets(self) -> list[str]:
        """Return the secret values that the settings contain."""
        secrets = [self.model.api_key, self.search.api_key, *self.notify.urls, *self.gateway.list_secrets()]
        secrets += self.notify.targets.values()
        secrets += [login.password for login in self.browser.logins.values()]
        for server in self.mcp.values():
            secrets += [server.oauth_client_secret, *server.secrets.values()]
            for name, value in (*server.env.items(), *server.headers.items()):
                is_reference = any(f"${{{secret_name}}}" in value for secret_name in server.secrets)
                if not is_reference and (is_secret_name(name) or name.lower() == "authorization"):
                    secrets.append(value)
        return secrets


def apply_overrides(settings: Settings, overrides: Mapping[str, Any]) -> Settings:
    """Return `settings` with `overrides` applied, which must come from `validate_overrides`."""
    stale_keys = get_stale_model_keys(settings.model.name, overrides.get("model.name"))
    defaults = {f"model.{key}": getattr(ModelSettings(), key) for key in stale_keys}
    for name, value in {**defaults, **overrides}.items():
        table_name, _, key = name.partition(".")
        updated_table = replace(getattr(settings, table_name), **{key: value})
        settings = replace(settings, **{table_name: updated_table})
    return settings


def get_stale_model_keys(old_name: object, new_name: object) -> tuple[str, ...]:
    """Return the keys of `[model]` to reset when `model.name` changes from `old_name` to `new_name`.

    One model's settings must not apply to another. Above all, an API key must not be sent to another provider.
    """
    if not old_name or not new_name or old_name == new_name:
        return ()
    model_keys = ("context_tokens", "max_output_tokens", "input_price", "output_price", "tool_calls", "thinking")
    old_provider = str(old_name).partition(":")[0]
    new_provider = str(new_name).partition(":")[0]
    if old_provider == new_provider:
        return model_keys
    return (*model_keys, "base_url", "api_key")


def list_setting_names(table: Any) -> list[str]:
    """Return the dotted name of each setting and each nested table in the dataclass `table`."""
    names = []
    for setting in fields(table):
        value = getattr(table, setting.name)
        names.append(setting.name)
        if is_dataclass(value):
            names += [f"{setting.name}.{name}" for name in list_setting_names(value)]
    return names
