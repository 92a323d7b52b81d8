"""The browser tools. Their calls are recorded, and a replay answers them from the recording."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from scholiast.agent.browser.passwords import PasswordStore
from scholiast.agent.recording import CallKind, RecordedCall
from scholiast.agent.shell import Shell
from scholiast.agent.tool_output import ToolOutput
from scholiast.agent.tools.definition import Tool, define_tool
from scholiast.agent.tools.file_writing import save_file
from scholiast.agent.tools.registry import ToolContext
from scholiast.core.errors import ScholiastError
from scholiast.core.extras import describe_missing_extra
from scholiast.core.redaction.redactor import PLACEHOLDER
from scholiast.core.settings.schema import BrowserSettings
from scholiast.store.database import Database
from scholiast.store.locations import is_url
from scholiast.store.tainted_files import TaintedFiles
from scholiast.store.trust import TrustRules

if TYPE_CHECKING:
    from scholiast.agent.browser.actions import BrowserActions

type _Ref = Annotated[str, "from the latest snapshot, such as e5"]
# No key edits or copies text, because a changed password would not be redacted.
type _Key = Literal["Enter", "Escape", "Tab", "ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight"]
type _Action = Callable[[BrowserActions], str | bytes]  # returns the output, or the content of a file

_MAX_UPLOAD_BYTES = 45 << 20  # Playwright accepts 50 MB in one call


@dataclass(frozen=True)
class BrowserToolset:
    settings: BrowserSettings
    database: Database
    tainted_files: TaintedFiles

    def create_tools(self, context: ToolContext) -> list[Tool]:
        if context.shell is None or not (context.is_work or context.purpose == "replay"):
            return []
        tools = _BrowserTools(self, context, context.shell)
        return [define_tool(getattr(tools, name)) for name in vars(_BrowserTools) if name.startswith("browser_")]


class _BrowserTools:
    """Each public method is a tool, and its docstring is the description that the model reads."""

    def __init__(self, toolset: BrowserToolset, context: ToolContext, shell: Shell) -> None:
        self._toolset = toolset
        self._context = context
        self._shell = shell
        self._is_replay = not context.is_work
        self._passwords = PasswordStore(toolset.settings.logins.values())
        self._browser: BrowserActions | None = None

    def browser_navigate(self, url: str) -> ToolOutput:
        """Open a URL, and return a snapshot of the page with a ref for each element. Logins last between runs."""
        return self._run_call("action", ["navigate", url.removesuffix("/")], lambda browser: browser.open_url(url))

    def browser_snapshot(self) -> ToolOutput:
        """Read the current page again."""
        output = self._run_call("observation", ["snapshot"], lambda browser: browser.take_snapshot())
        if self._is_replay and output.failed and (page_text := self._context.tools.playback.get_latest_action_text()):
            return ToolOutput(page_text)
        return output

    def browser_click(self, ref: _Ref, accept_dialog: Annotated[bool, "confirm a dialog"] = False) -> ToolOutput:
        """Click an element, and return a new snapshot."""
        call = ["click", ref.removeprefix("@"), accept_dialog]
        return self._run_call("action", call, lambda browser: browser.click_element(ref, accept_dialog))

    def browser_type(self, ref: _Ref, text: str) -> ToolOutput:
        """Replace the text of a field."""
        if PLACEHOLDER in text:
            raise ScholiastError(f"The parameter text contains {PLACEHOLDER}. Use browser_type_password instead.")
        call = ["type", ref.removeprefix("@"), text]
        return self._run_call("input", call, lambda browser: browser.type_text(ref, text))

    def browser_type_password(self, ref: _Ref, username: str) -> ToolOutput:
        """Fill a password field with the owner's stored password for this site. You never see it."""
        call = ["type_password", ref.removeprefix("@"), username]
        return self._run_call("input", call, lambda browser: browser.type_password(ref, username))

    def browser_select(self, ref: _Ref, values: Annotated[list[str], "labels of the options"]) -> ToolOutput:
        """Choose in a drop-down list."""
        call = ["select", ref.removeprefix("@"), sorted(values)]
        return self._run_call("input", call, lambda browser: browser.select_options(ref, values))

    def browser_upload(self, ref: _Ref, paths: list[str]) -> ToolOutput:
        """Attach files of the workspace to a file field."""
        contents = self._read_uploads(paths)
        digests = sorted([path.name, hashlib.sha256(content).hexdigest()] for path, content in contents.items())
        call = ["upload", ref.removeprefix("@"), digests]
        return self._run_call("input", call, lambda browser: browser.upload_files(ref, contents))

    def browser_download(self, path: Annotated[str, "where to save it"], ref: str = "", url: str = "") -> ToolOutput:
        """Save the file that a click on ref downloads, or the file at url."""
        if bool(ref) == bool(url):
            raise ScholiastError("Give either the parameter ref or the parameter url.")
        call = ["download", ref.removeprefix("@") or url]
        return self._run_call("action", call, lambda browser: browser.download_file(ref, url), path)

    def browser_screenshot(self, path: str = "screenshot.png", full_page: bool = False) -> ToolOutput:
        """See the page as an image, and save it as a PNG file."""
        if not path.lower().endswith(".png"):
            raise ScholiastError(f"The parameter path is {path}, but must end with .png.")
        call = ["screenshot", full_page]
        output = self._run_call("observation", call, lambda browser: browser.take_screenshot(full_page), path)
        if output.failed:
            return output
        from scholiast.models.images import encode_image

        image = encode_image(self._shell.workspace.resolve_readable_path(path).read_bytes(), path)
        return replace(output, images=(image,))

    def browser_press(self, key: _Key) -> ToolOutput:
        """Press a key, and return a new snapshot."""
        return self._run_call("action", ["press", key], lambda browser: browser.press_key(key))

    def browser_scroll(self, direction: Literal["up", "down"]) -> ToolOutput:
        """Scroll, for a page that then loads more."""
        return self._run_call("action", ["scroll", direction], lambda browser: browser.scroll_page(direction == "down"))

    def browser_back(self) -> ToolOutput:
        """Go to the previous page, or close a popup."""
        return self._run_call("action", ["back"], lambda browser: browser.go_back())

    def _run_call(
        self, kind: CallKind, arguments: Sequence[object], action: _Action, output_path: str = ""
    ) -> ToolOutput:
        """Run `action`, or replay the call with `arguments`. Save the file that it returns as `output_path`."""
        signature = self._redact_text(json.dumps(arguments, ensure_ascii=False))
        output_file = self._resolve_output_file(output_path) if output_path else None
        try:
            if self._is_replay:
                call = self._context.tools.playback.play_call(kind, signature)
            else:
                call = self._record_call(kind, signature, action)
        except ScholiastError as error:
            text = self._redact_text("\n".join([f"Error: {error}", *self._pop_notes()]))
            return ToolOutput(text, failed=True, untrusted_origins=self._pop_untrusted_origins())
        origins = self._pop_untrusted_origins()
        if output_file is None or call.file_content is None:
            return ToolOutput(call.text, untrusted_origins=origins)
        self._context.permissions.add_taint(map(self._context.redact, origins))
        is_tainted = bool(self._context.permissions.tainted_by)
        save_file(self._shell, self._toolset.tainted_files, output_file, call.file_content, is_tainted)
        self._context.tools.recording.untrusted_origins.add(str(output_file))
        text = f"{call.text}\nSaved {len(call.file_content):,} bytes to {output_path}.".lstrip()
        return ToolOutput(text, untrusted_origins=origins)

    def _record_call(self, kind: CallKind, signature: str, action: _Action) -> RecordedCall:
        result = action(self._get_browser())
        lines = self._pop_notes()
        if isinstance(result, str):
            lines.append(result)
        file_content = result if isinstance(result, bytes) else None
        call = RecordedCall(kind, signature, self._redact_text("\n".join(lines)), file_content)
        self._context.tools.recording.append_call(call)
        return call

    def _get_browser(self) -> BrowserActions:
        if self._browser is None:
            if not find_spec("playwright"):
                raise ScholiastError(describe_missing_extra("The browser", "browser"))
            from scholiast.agent.browser.actions import BrowserActions

            tools = self._context.tools
            self._browser = BrowserActions(
                self._toolset.settings,
                self._toolset.database.directory,
                self._context.permissions,
                self._passwords,
                report_notice=lambda notice: tools.notices.append(notice),
            )
            tools.add_cleanup(self._browser.close)
        return self._browser

    def _pop_notes(self) -> list[str]:
        return [f"[{note}]" for note in self._browser.pop_notes()] if self._browser else []

    def _pop_untrusted_origins(self) -> tuple[str, ...]:
        """Return the first untrusted source of the latest output. One suffices, and a page can have many frames."""
        if self._browser is None:
            return ()
        with self._toolset.database.read() as connection:
            rules = TrustRules(connection, self._toolset.tainted_files)
            for url in self._browser.pop_source_urls():
                if is_url(url) and rules.get_label(url) == "untrusted":
                    origin = self._redact_text(url).partition("?")[0].partition("#")[0]
                    self._context.tools.recording.untrusted_origins.add(origin)
                    return (origin,)
        return ()

    def _redact_text(self, text: str) -> str:
        return self._context.redact(self._passwords.redact_passwords(text))

    def _resolve_output_file(self, path: str) -> Path:
        file = self._shell.workspace.resolve_writable_path(path)
        if file.is_dir() or self._is_credential_file(file):
            raise ScholiastError(f"{path} is a directory or a credential file. Give another path.")
        return file

    def _read_uploads(self, paths: list[str]) -> dict[Path, bytes]:
        from scholiast.knowledge.file_discovery import is_key_file_name

        files = [self._shell.workspace.resolve_readable_path(path) for path in paths]
        for path, file in zip(paths, files, strict=True):
            if not file.is_file():
                raise ScholiastError(f"There is no file {path}.")
            if is_key_file_name(file.name) or self._is_credential_file(file):
                raise ScholiastError(f"{path} is a credential file, which cannot be uploaded.")
        if sum(file.stat().st_size for file in files) > _MAX_UPLOAD_BYTES:
            raise ScholiastError(f"The files in paths are over the limit of {_MAX_UPLOAD_BYTES >> 20} MiB.")
        return {file: file.read_bytes() for file in files}

    def _is_credential_file(self, file: Path) -> bool:
        credentials = self._shell.sandbox.credentials
        credentials.find_masked_files()
        return bool(credentials.get_segments(file))
