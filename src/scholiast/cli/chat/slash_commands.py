"""The chat's slash commands."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass

from scholiast.cli.chat.feedback_command import run_feedback_command
from scholiast.cli.chat.session import ChatSession
from scholiast.cli.interactive_review import review_each_proposal
from scholiast.cli.output.checkpoints import print_reverted_files
from scholiast.cli.output.console import print_message, print_search_warnings, print_verbatim
from scholiast.cli.output.conversations import print_conversations, print_message_hits
from scholiast.cli.output.memories import print_memories, print_saved_memory
from scholiast.cli.output.proposals import print_applied_changes, print_proposal, print_proposal_list
from scholiast.cli.output.skills import print_skills
from scholiast.conversations.repository import create_title
from scholiast.core.errors import MisuseError
from scholiast.core.formatting import format_dollars
from scholiast.instructions.memories import infer_memory_subject
from scholiast.learning.checks import Check
from scholiast.learning.undo import UndoneTurn

type SlashCommandHandler = Callable[[ChatSession, str], None]

_CONVERSATION_LIST_LIMIT = 10
_RECALL_LIMIT = 5


@dataclass(frozen=True)
class SlashCommand:
    handler: SlashCommandHandler
    description: str
    is_owner_only: bool  # Such a command is refused in piped input, which is untrusted.


SLASH_COMMANDS: dict[str, SlashCommand] = {}


def run_slash_command(session: ChatSession, name: str, argument: str) -> None:
    """Run the command `name` in `session`. `argument` is the rest of the line."""
    if name == "exit":
        name = "quit"
    command = SLASH_COMMANDS.get(name)
    if command is None:
        similar_names = difflib.get_close_matches(name, SLASH_COMMANDS, n=1)
        suggestion = similar_names[0] if similar_names else "help"
        raise MisuseError(f"There is no command /{name}. Try /{suggestion}.")
    if command.is_owner_only and not session.is_interactive:
        raise MisuseError(f"/{name} must be typed in a terminal, because piped input is untrusted.")
    command.handler(session, argument)


def _register_command(
    name: str, description: str, is_owner_only: bool = False
) -> Callable[[SlashCommandHandler], SlashCommandHandler]:
    def register_handler(handler: SlashCommandHandler) -> SlashCommandHandler:
        SLASH_COMMANDS[name] = SlashCommand(handler, description, is_owner_only)
        return handler

    return register_handler


@_register_command("help", "List these commands")
def _print_help(session: ChatSession, argument: str) -> None:
    for name, command in SLASH_COMMANDS.items():
        print_message(f"  /{name:10} {command.description}")


@_register_command("new", "Start a new conversation")
def _start_conversation(session: ChatSession, argument: str) -> None:
    session.switch_conversation(None)


@_register_command("resume", "Resume conversation ID, or list the latest conversations")
def _resume_conversation(session: ChatSession, conversation_id: str) -> None:
    if conversation_id:
        session.switch_conversation(conversation_id)
    else:
        print_conversations(session.expert.conversations.list(_CONVERSATION_LIST_LIMIT))


@_register_command("model", "Show the model, or switch to PROVIDER:NAME [BASE_URL]", is_owner_only=True)
def _switch_model(session: ChatSession, argument: str) -> None:
    conversation = session.conversation
    words = argument.split()
    if not words:
        print_message(f"The model is {conversation.budget_tracker.model.name}. To switch: /model PROVIDER:NAME")
        return
    has_base_url = len(words) > 1 and "://" in words[-1]
    base_url = words[-1] if has_base_url else ""
    model_name = argument.removesuffix(base_url).strip()  # the path of a local model can contain spaces
    services = session.expert.services
    model = services.open_other_model(model_name, base_url)
    conversation.switch_model(model)
    print_message(f"The model is now {model.name}. It receives this conversation so far.")
    reflection_model_name = services.settings.learning.model or services.settings.model.name
    if services.settings.learning.reflect and reflection_model_name != model.name:
        print_message(f"Reflection still uses {reflection_model_name}.")


@_register_command("undo", "Undo the last turn and its changes to files", is_owner_only=True)
def _undo_turn(session: ChatSession, argument: str) -> None:
    if argument:
        raise MisuseError("/undo takes no argument. Repeat it to undo earlier turns.")
    _undo_and_report(session)


@_register_command("retry", "Undo the last turn and send its request again, with any TEXT added", is_owner_only=True)
def _retry_turn(session: ChatSession, text: str) -> None:
    turn = _undo_and_report(session)
    session.run_turn(f"{turn.prompt}\n\n{text}" if text else turn.prompt, turn.piped, turn.images)


@_register_command("ask", "Answer QUESTION with exact quotes, outside the conversation")
def _ask_question(session: ChatSession, question: str) -> None:
    from scholiast.cli.output.answers import print_answer

    answer = session.expert.ask(question, quotes=True)
    print_search_warnings(answer.degraded)
    print_answer(answer, question)
    session.latest_question = question
    session.latest_citation_checks = None


@_register_command(
    "feedback", "Judge the last answer: right [N], wrong [N] or passage QUOTE; undo ID", is_owner_only=True
)
def _give_feedback(session: ChatSession, argument: str) -> None:
    run_feedback_command(session, argument)


@_register_command("recall", "Search past conversations for QUERY")
def _search_messages(session: ChatSession, query: str) -> None:
    print_message_hits(session.expert.recall(query, _RECALL_LIMIT), query)


@_register_command("compact", "Summarize the conversation so far, to free space in the context window")
def _compact_conversation(session: ChatSession, argument: str) -> None:
    session.render_events(session.conversation.compact())


@_register_command("status", "Show the model, tools, usage and taint")
def _print_status(session: ChatSession, argument: str) -> None:
    conversation = session.conversation
    usage = conversation.usage
    token_counts = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out"
    print_message(f"  conversation  {conversation.id}, in {conversation.transcript.workspace}")
    print_message(f"  model         {conversation.budget_tracker.model.name}")
    print_message(f"  tools         {', '.join(conversation.tools.names)}")
    print_message(f"  usage         {token_counts}; cost {format_dollars(usage.cost)}")
    print_message(f"  tainted by    {', '.join(conversation.permissions.tainted_by) or 'nothing'}")


@_register_command("remember", "Save TEXT as a memory", is_owner_only=True)
def _add_memory(session: ChatSession, text: str) -> None:
    memory = session.expert.memory.add(text, infer_memory_subject(text), conversation=session.conversation.id)
    print_saved_memory(memory)
    session.conversation.prompt_context.new_memories.append(memory.text)


@_register_command("good", "Mark the work as right, so that the expert can learn from it", is_owner_only=True)
def _mark_run_passed(session: ChatSession, argument: str) -> None:
    _record_verdict(session, passed=True)


@_register_command("bad", "Mark the work as wrong", is_owner_only=True)
def _mark_run_failed(session: ChatSession, argument: str) -> None:
    _record_verdict(session, passed=False)


@_register_command("check", "Check later turns with COMMAND; without one, remove all checks", is_owner_only=True)
def _add_command_check(session: ChatSession, command: str) -> None:
    if command:
        session.conversation.checks = [*session.conversation.checks, Check("command", command)]
    else:
        session.conversation.checks = []
    _print_checks(session)


@_register_command("expect", "Require PHRASE in later answers", is_owner_only=True)
def _add_phrase_check(session: ChatSession, phrase: str) -> None:
    session.conversation.checks.append(Check("expect", phrase))
    _print_checks(session)


@_register_command("review", "Review the pending proposals one at a time", is_owner_only=True)
def _review_proposals(session: ChatSession, argument: str) -> None:
    review_each_proposal(session.expert)


@_register_command("memory", "List memories; or pending, diff ID, approve ID, reject ID [REASON]", is_owner_only=True)
def _manage_memories(session: ChatSession, argument: str) -> None:
    if argument:
        _run_review_subcommand(session, "memory", argument)
    else:
        print_memories(session.expert.memory.list())


@_register_command("skills", "List skills; or pending, diff ID, approve ID, reject ID [REASON]", is_owner_only=True)
def _manage_skills(session: ChatSession, argument: str) -> None:
    if argument:
        _run_review_subcommand(session, "skill", argument)
    else:
        print_skills(session.expert.skills.list())


@_register_command("quit", "Exit the chat")
def _exit_chat(session: ChatSession, argument: str) -> None:
    raise EOFError


def _undo_and_report(session: ChatSession) -> UndoneTurn:
    turn = session.conversation.undo_turn()
    session.verdict_run_id = None
    print_verbatim(f'Undid "{create_title(turn.prompt or turn.piped)}".')
    print_reverted_files(turn.files)
    return turn


def _print_checks(session: ChatSession) -> None:
    descriptions = "; ".join(str(check) for check in session.conversation.checks)
    print_message(f"Checks: {descriptions or 'none'}")


def _record_verdict(session: ChatSession, passed: bool) -> None:
    consequence = session.conversation.record_verdict(passed, session.verdict_run_id)
    session.verdict_run_id = None
    print_message(f"Verdict recorded. {consequence}")
    session.expert.reflect_later()


def _run_review_subcommand(session: ChatSession, kind: str, argument: str) -> None:
    review = session.expert.review
    match argument.split(maxsplit=2):
        case ["pending", *_]:
            proposals = review.list(kind=kind)
            print_proposal_list(proposals)
            print_message(f"{len(proposals)} waiting.")
        case ["diff", proposal_id, *_]:
            print_proposal(review.show(proposal_id))
        case ["approve", proposal_id, *_]:
            print_applied_changes(review.approve(proposal_id))
            print_message("This conversation keeps the instructions that it started with. Type /new to use the change.")
        case ["reject", proposal_id, *reason_words]:
            review.reject(proposal_id, " ".join(reason_words))
            print_message("Rejected.")
        case _:
            raise MisuseError(f'Expected pending, diff ID, approve ID or reject ID [REASON], not "{argument}".')
