"""The slash commands of the Chat page. They have the names of those in the terminal chat."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import urlencode

from scholiast.agent.events import Compacting
from scholiast.conversations.repository import create_title
from scholiast.core.errors import MisuseError
from scholiast.core.formatting import format_dollars
from scholiast.core.identity import ActorRole
from scholiast.expert import Expert
from scholiast.instructions.memories import infer_memory_subject
from scholiast.knowledge.feedback.service import CitedQuote
from scholiast.learning.checks import Check
from scholiast.models.messages import Notice
from scholiast.sessions import SessionManager
from scholiast.web.chat.blocks import ReplyBlock, create_stored_blocks, describe_reverted_files
from scholiast.web.routing import check_role

_RECALL_LIMIT = 5


@dataclass(frozen=True)
class CommandResult:
    text: str = ""  # plain text to show
    location: str | None = None  # the page to open, relative to the app's root
    retry_suffix: str | None = None  # the client retries the last turn, with this text added to its message


@dataclass(frozen=True)
class CommandContext:
    expert: Expert
    sessions: SessionManager
    conversation_id: str  # "" before the first message

    def require_conversation_id(self) -> str:
        if not self.conversation_id:
            raise MisuseError("This command applies to a conversation. Send a message first.")
        return self.conversation_id


type _Handler = Callable[[CommandContext, str], CommandResult]


@dataclass(frozen=True)
class ChatCommand:
    handler: _Handler
    description: str
    role: ActorRole


CHAT_COMMANDS: dict[str, ChatCommand] = {}


def run_chat_command(context: CommandContext, name: str, argument: str) -> CommandResult:
    """Run the command `name`. `argument` is the rest of the line."""
    command = CHAT_COMMANDS.get("quit" if name == "exit" else name)
    if command is None:
        [suggestion] = difflib.get_close_matches(name, CHAT_COMMANDS, n=1) or ["help"]
        raise MisuseError(f"There is no command /{name}. Try /{suggestion}.")
    check_role(command.role)
    return command.handler(context, argument.strip())


def _register_command(name: str, description: str, role: ActorRole = "approver") -> Callable[[_Handler], _Handler]:
    def register_handler(handler: _Handler) -> _Handler:
        CHAT_COMMANDS[name] = ChatCommand(handler, description, role)
        return handler

    return register_handler


@_register_command("help", "List these commands")
def _list_commands(context: CommandContext, argument: str) -> CommandResult:
    return CommandResult("\n".join(f"/{name:9} {command.description}" for name, command in CHAT_COMMANDS.items()))


@_register_command("new", "Start a new conversation")
def _start_conversation(context: CommandContext, argument: str) -> CommandResult:
    return CommandResult(location="chat")


@_register_command("resume", "Open conversation ID")
def _resume_conversation(context: CommandContext, conversation_id: str) -> CommandResult:
    if not conversation_id:
        return CommandResult("Choose a conversation under History, or type /resume ID.")
    return _create_redirect("chat", id=context.expert.conversations.get_summary(conversation_id).id)


@_register_command("model", "Show the model, or switch this conversation to PROVIDER:NAME", role="owner")
def _switch_model(context: CommandContext, model_name: str) -> CommandResult:
    if "://" in model_name:
        raise MisuseError("Here /model takes no base URL. Connect another server in Settings.")
    if model_name:
        context.sessions.switch_model(context.require_conversation_id(), model_name)
    return CommandResult(f"The model is {context.sessions.get_model_name(context.conversation_id)}.")


@_register_command("undo", "Undo the last turn and its changes to files")
def _undo_turn(context: CommandContext, argument: str) -> CommandResult:
    if argument:
        raise MisuseError("/undo takes no argument. Repeat it to undo earlier turns.")
    turn = context.sessions.undo_turn(context.require_conversation_id())
    lines = [f'Undid "{create_title(turn.prompt or turn.piped)}".', *describe_reverted_files(turn.files)]
    return CommandResult("\n".join(lines))


@_register_command("retry", "Undo the last turn and send its request again, with any TEXT added")
def _retry_turn(context: CommandContext, text: str) -> CommandResult:
    context.require_conversation_id()
    return CommandResult(retry_suffix=text)


@_register_command("ask", "Answer QUESTION with exact quotes, on the Ask page")
def _ask_question(context: CommandContext, question: str) -> CommandResult:
    return _create_redirect("", q=question, quotes="1")


@_register_command("feedback", "Judge the last answer: right [N], wrong [N] or passage QUOTE")
def _give_feedback(context: CommandContext, argument: str) -> CommandResult:
    service = context.expert.feedback
    match argument.split(maxsplit=1):
        case [] | ["show" | "undo" | "approve", _]:
            return CommandResult(location="knowledge/feedback")
        case ["right" | "wrong" as kind, *numbers] if all(re.fullmatch("[0-9]{1,4}", text) for text in numbers):
            question, citations = _load_latest_answer(context)
            mark_answer = service.mark_right if kind == "right" else service.mark_wrong
            feedback = mark_answer(question, int(numbers[0]) if numbers else None, citations)
        case ["passage", quote]:
            question, _ = _load_latest_answer(context)
            feedback = service.give_passage(question, quote=quote)
        case _:
            raise MisuseError(f'Expected right [N], wrong [N] or passage QUOTE, not "{argument}".')
    return CommandResult(f"The feedback {feedback.id} is {feedback.state}. To see or undo it: /feedback")


@_register_command("recall", "Search past conversations for QUERY, by words and meaning")
def _search_messages(context: CommandContext, query: str) -> CommandResult:
    if not query:
        raise MisuseError("/recall needs a QUERY.")
    hits = context.expert.recall(query, _RECALL_LIMIT)
    lines = [f"{hit.conversation}  {hit.speaker}: {create_title(hit.text)}" for hit in hits]
    return CommandResult("\n".join([*(lines or ["Nothing found."]), *hits.degraded]))


@_register_command("compact", "Summarize the conversation so far, to free space in the context window")
def _compact_conversation(context: CommandContext, argument: str) -> CommandResult:
    text = "The conversation is too short to summarize."
    with context.sessions.lock_conversation(context.require_conversation_id()) as conversation:
        for event in conversation.compact():
            if isinstance(event, Compacting):
                text = f"Summarized {event.messages} earlier messages."
            elif isinstance(event, Notice):
                text = event.text
    return CommandResult(text)


@_register_command("status", "Show the model, tools, usage and taint")
def _show_status(context: CommandContext, argument: str) -> CommandResult:
    details = context.expert.conversations.show(context.require_conversation_id())
    with context.sessions.lock_conversation(details.id) as conversation:
        tool_names = conversation.tools.names
    lines = [
        f"conversation  {details.id}, in {details.workspace}",
        f"model         {context.sessions.get_model_name(details.id)}",
        f"tools         {', '.join(tool_names)}",
        f"usage         {details.tokens:,} tokens; cost {format_dollars(details.cost)}",
        f"tainted by    {', '.join(details.tainted_by) or 'nothing'}",
    ]
    return CommandResult("\n".join(lines))


@_register_command("remember", "Save TEXT as a memory")
def _add_memory(context: CommandContext, text: str) -> CommandResult:
    subject = infer_memory_subject(text)
    if not context.conversation_id:
        memory = context.expert.memory.add(text, subject)
    else:
        with context.sessions.lock_conversation(context.conversation_id) as conversation:
            memory = context.expert.memory.add(text, subject, conversation=conversation.id)
            conversation.prompt_context.new_memories.append(memory.text)
    warning = "\nIt contradicts another memory. See Conflicts in Review." if memory.unresolved else ""
    return CommandResult(f"Remembered: {memory.text}{warning}")


@_register_command("good", "Mark the work as right, so that the expert can learn from it")
def _mark_run_passed(context: CommandContext, argument: str) -> CommandResult:
    return _record_verdict(context, passed=True)


@_register_command("bad", "Mark the work as wrong")
def _mark_run_failed(context: CommandContext, argument: str) -> CommandResult:
    return _record_verdict(context, passed=False)


@_register_command("check", "Check later turns with COMMAND; without one, remove all checks", role="owner")
def _add_command_check(context: CommandContext, command: str) -> CommandResult:
    return _update_checks(context, Check("command", command) if command else None)


@_register_command("expect", "Require PHRASE in later answers")
def _add_phrase_check(context: CommandContext, phrase: str) -> CommandResult:
    return _update_checks(context, Check("expect", phrase))


@_register_command("review", "Open the pending proposals")
def _open_review(context: CommandContext, argument: str) -> CommandResult:
    return CommandResult(location="review")


@_register_command("memory", "Open the active memories; with pending or a verb and an ID, their proposals")
def _open_memories(context: CommandContext, argument: str) -> CommandResult:
    return _open_instructions(context, "memory", argument)


@_register_command("skills", "Open the active skills; with pending or a verb and an ID, their proposals")
def _open_skills(context: CommandContext, argument: str) -> CommandResult:
    return _open_instructions(context, "skill", argument)


@_register_command("quit", "Leave the Chat page")
def _leave_chat(context: CommandContext, argument: str) -> CommandResult:
    return CommandResult(location="")


def _record_verdict(context: CommandContext, passed: bool) -> CommandResult:
    consequence = context.sessions.record_verdict(context.require_conversation_id(), passed)
    return CommandResult(f"Verdict recorded. {consequence}")


def _load_latest_answer(context: CommandContext) -> tuple[str, list[CitedQuote]]:
    """Return the request of the last turn that was not undone, and the quotes that its reply cites."""
    turns = [
        turn
        for turn in context.expert.conversations.list_turns(context.require_conversation_id())
        if not turn.is_undone
    ]
    if not turns:
        raise MisuseError("Ask a question first. /feedback applies to the latest answer in this conversation.")
    replies = [block for block in create_stored_blocks(turns[-1], is_running=False) if isinstance(block, ReplyBlock)]
    checks = [check for reply in replies for check in reply.citation_checks if check.verdict != "unsupported"]
    citations = list(
        dict.fromkeys(CitedQuote(*pair) for check in checks for pair in zip(check.sources, check.quotes, strict=True))
    )
    return turns[-1].messages[0].text, citations


def _update_checks(context: CommandContext, new_check: Check | None) -> CommandResult:
    """Add `new_check`, or remove all checks if it is None."""
    conversation_id = context.require_conversation_id()
    checks = [*context.sessions.get_checks(conversation_id), new_check] if new_check else []
    context.sessions.set_checks(conversation_id, checks)
    return CommandResult(f"Checks: {'; '.join(map(str, checks)) or 'none'}")


def _open_instructions(context: CommandContext, kind: str, argument: str) -> CommandResult:
    """A proposal is only opened, so that its diff is shown before the decision."""
    match argument.split():
        case []:
            return _create_redirect("journey", kind=kind, active="1")
        case ["pending", *_]:
            return CommandResult(location="review")
        case ["diff" | "approve" | "reject", proposal_id, *_]:
            return _create_redirect("review", id=context.expert.review.show(proposal_id).id)
    raise MisuseError(f'Expected pending, diff ID, approve ID or reject ID, not "{argument}".')


def _create_redirect(path: str, **parameters: str) -> CommandResult:
    return CommandResult(location=f"{path}?{urlencode(parameters, errors='replace')}")
