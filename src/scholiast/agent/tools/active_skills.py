"""The skills that a conversation has loaded: it mounts their approved files, and enforces their `allowed-tools`."""

import re
import tempfile
import threading
from pathlib import Path

from scholiast.agent.context_window import parse_tool_arguments
from scholiast.agent.shell import Shell
from scholiast.agent.tools.allowed_tools import AllowedTools, get_allowed_tools_text
from scholiast.agent.tools.deferred import CALL_TOOL_NAME, DESCRIBE_TOOL_NAME
from scholiast.instructions.prompt_context import PromptContext
from scholiast.instructions.revisions import encode_lossless
from scholiast.instructions.skills import SKILL_FILE, parse_front_matter
from scholiast.instructions.snapshot import Instruction
from scholiast.models.messages import ToolCall

_DIRECTORY_VARIABLES = ("HERMES_SKILL_DIR", "CLAUDE_SKILL_DIR", "SKILL_DIR")
_DIRECTORY_PLACEHOLDER = re.compile(r"\$\{(?:HERMES_|CLAUDE_)?SKILL_DIR\}|\$(?:HERMES|CLAUDE)_SKILL_DIR\b|\{baseDir\}")
_SESSION_PLACEHOLDER = re.compile(r"\$\{(?:HERMES|CLAUDE)_SESSION_ID\}")
_UNRESTRICTED_TOOLS = (DESCRIBE_TOOL_NAME, CALL_TOOL_NAME, "read_output", "skills_list", "skill_view")
_FILE_MODE = 0o500  # a revision stores no modes, so every file is executable

_mount_lock = threading.Lock()  # subagents share their parent's skill directory


class ActiveSkills:
    """Files stay mounted until the conversation closes. A restriction lasts until the turn ends."""

    def __init__(self, prompt_context: PromptContext, shell: Shell | None, conversation_id: str) -> None:
        self._prompt_context = prompt_context
        self._shell = shell
        self._conversation_id = conversation_id
        self._restrictions: dict[str, AllowedTools] = {}  # by skill name
        self._inherited_restrictions: dict[str, AllowedTools] = {}

    def inherit_skills(self, parent: ActiveSkills) -> None:
        """Give a subagent the mounted files and the restrictions of `parent`."""
        self._inherited_restrictions = dict(parent._restrictions)
        if self._shell and parent._shell:
            self._shell.sandbox.skill_directory = parent._shell.sandbox.skill_directory
            self._shell.sandbox.skill_variables = dict(parent._shell.sandbox.skill_variables)

    def start_turn(self) -> None:
        self._restrictions = dict(self._inherited_restrictions)

    def activate_skill(self, skill: Instruction, path: str, text: str) -> str:
        """Mount and enforce `skill`. Return the `text` of its file `path`, with the placeholders expanded."""
        files = skill.content.files
        has_directory = len(files) > 1 or bool(_DIRECTORY_PLACEHOLDER.search(files[SKILL_FILE]))
        directory = self._mount_skill(skill) if has_directory else None
        if directory and self._shell:
            self._shell.sandbox.skill_variables = dict.fromkeys(_DIRECTORY_VARIABLES, directory)
        fields, _ = parse_front_matter(files[SKILL_FILE])
        allowed_tools_text = get_allowed_tools_text(fields)
        if allowed_tools_text is not None:
            self._restrictions[skill.name] = AllowedTools.parse(
                self._expand_placeholders(allowed_tools_text, directory)
            )
        if path.lower().endswith(".md"):
            text = self._expand_placeholders(text, directory)
        if path == SKILL_FILE and directory:
            text += (
                f"\n[For terminal, its files are in {directory}, read-only. Run its scripts by their full paths. "
                "In skill_manage, write that directory as ${SKILL_DIR}.]"
            )
        return text

    def prepare_call(self, call: ToolCall) -> str:
        """Return why a loaded skill forbids `call`. Otherwise mount the skills that it names, and return ""."""
        arguments = parse_tool_arguments(call)
        if arguments is None or call.name in _UNRESTRICTED_TOOLS:
            return ""
        workspace = self._shell.workspace if self._shell else None
        for skill_name, allowed_tools in self._restrictions.items():
            if not allowed_tools.allows_call(call.name, arguments, workspace):
                return (
                    f"Not run: for the rest of this turn, the skill {skill_name} allows only these tools "
                    f"(allowed-tools): {allowed_tools.text or 'none'}. A command must match in each of its parts, "
                    "with no substitution or redirection to a file."
                )
        if call.name == "terminal":
            self._mount_named_skills(str(arguments.get("command")))
        return ""

    def _mount_named_skills(self, command: str) -> None:
        """A resumed conversation has paths of skills that were loaded by an earlier process."""
        for name in set(re.findall(r"/\.scholiast/skills/([\w.-]+)", command)):
            skill = self._prompt_context.get_skill(name)
            if skill and skill.offered:
                self._mount_skill(skill)

    def _mount_skill(self, skill: Instruction) -> str | None:
        """Write the approved revision's files, not the working copy's, and return their path in the sandbox."""
        if self._shell is None:
            return None
        host_directory, sandbox_directory = self._shell.sandbox.ensure_skill_directory()
        with _mount_lock:
            if not (host_directory / skill.name).exists():
                staging_directory = Path(tempfile.mkdtemp(prefix=".", dir=host_directory))
                for relative_path, text in skill.content.files.items():
                    path = staging_directory / relative_path
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(encode_lossless(text))
                    path.chmod(_FILE_MODE)
                staging_directory.rename(host_directory / skill.name)
        return f"{sandbox_directory}/{skill.name}"

    def _expand_placeholders(self, text: str, directory: str | None) -> str:
        if directory:
            text = _DIRECTORY_PLACEHOLDER.sub(lambda _: directory, text)
        return _SESSION_PLACEHOLDER.sub(self._conversation_id, text)
