"""The chat's input loop."""

from scholiast.cli.chat.input_parsing import SLASH_COMMAND_PATTERN
from scholiast.cli.chat.line_editor import create_line_reader
from scholiast.cli.chat.session import ChatSession
from scholiast.cli.chat.slash_commands import SLASH_COMMANDS, run_slash_command
from scholiast.cli.output.console import print_message
from scholiast.cli.output.proposals import print_conversation_proposals
from scholiast.core.errors import ScholiastError


def run_repl(session: ChatSession) -> None:
    """Read and handle lines until the end of input or /quit, then close the conversation of `session`."""
    read_line = create_line_reader(session) if session.is_interactive else input
    try:
        session.print_banner()
        while True:
            try:
                session.announce_proposals()
                _handle_line(session, session.pop_queued_line() or read_line().strip())
            except KeyboardInterrupt:
                continue
            except (ScholiastError, OSError) as error:
                print_message(f"Error: {error}", "red")
    except EOFError:
        conversation = session.conversation
        print_conversation_proposals(session.expert, conversation.id)
        if conversation.transcript.messages:
            print_message(f"To continue: scholiast -e {session.expert.name} chat --resume {conversation.id}")
    finally:
        session.conversation.close()


def _handle_line(session: ChatSession, line: str) -> None:
    match = SLASH_COMMAND_PATTERN.fullmatch(line)
    if match and not _is_skill_invocation(session, match["name"]):
        run_slash_command(session, match["name"], match["argument"] or "")
    elif line:
        session.send_line(line)


def _is_skill_invocation(session: ChatSession, name: str) -> bool:
    return name not in SLASH_COMMANDS and session.conversation.prompt_context.has_skill(name)
