"""The chat's /feedback command."""

from scholiast.cli.chat.session import ChatSession
from scholiast.cli.output.feedback import print_feedback, print_feedback_list
from scholiast.core.errors import MisuseError


def run_feedback_command(session: ChatSession, argument: str) -> None:
    """Give feedback on the latest answer in `session`, from /ask or from the model, or manage earlier feedback."""
    feedback = session.expert.feedback
    match argument.split(maxsplit=1):
        case []:
            print_feedback_list(feedback.list())
        case ["right" | "wrong" as kind]:
            _mark_answer(session, kind, None)
        case ["right" | "wrong" as kind, number] if number.isdecimal():
            _mark_answer(session, kind, int(number))
        case ["passage", quote]:
            print_feedback(feedback.give_passage(_get_latest_question(session), quote=quote))
        case ["show", feedback_id]:
            print_feedback(feedback.show(feedback_id))
        case ["undo", feedback_id]:
            print_feedback(feedback.undo(feedback_id))
        case ["approve", feedback_id]:
            print_feedback(feedback.approve(feedback_id))
        case _:
            raise MisuseError(
                f'Expected right [N], wrong [N], passage QUOTE, show ID, undo ID or approve ID, not "{argument}".'
            )


def _mark_answer(session: ChatSession, kind: str, citation: int | None) -> None:
    from scholiast.knowledge.feedback.service import CitedQuote

    cited = None
    if session.latest_citation_checks is not None:
        checks = [check for check in session.latest_citation_checks if check.verdict != "unsupported"]
        pairs = dict.fromkeys(pair for check in checks for pair in zip(check.sources, check.quotes, strict=True))
        cited = [CitedQuote(source, quote) for source, quote in pairs]
    feedback = session.expert.feedback
    mark_answer = feedback.mark_right if kind == "right" else feedback.mark_wrong
    print_feedback(mark_answer(_get_latest_question(session), citation, cited))


def _get_latest_question(session: ChatSession) -> str:
    if not session.latest_question:
        raise MisuseError("Ask a question first. /feedback applies to the latest answer in this chat.")
    return session.latest_question
