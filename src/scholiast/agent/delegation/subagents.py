"""Running subagents in worker threads, while the parent's thread relays their events and consent requests."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from queue import SimpleQueue

from scholiast.agent.conversation import Conversation
from scholiast.agent.events import Event, Result, ToolFinished, ToolStarted
from scholiast.agent.permissions import ConsentDecision, ConsentRequest, PermissionGuard
from scholiast.core.cancellation import CancellationToken, current_token, wait_for_item
from scholiast.core.errors import ScholiastError
from scholiast.models.messages import Notice, Usage

MAX_CONCURRENT_SUBAGENTS = 3

_subagent_number: ContextVar[int] = ContextVar("subagent_number")


@dataclass(frozen=True)
class Subagent:
    prompt: str
    open_conversation: Callable[[], Conversation]


@dataclass(frozen=True)
class _PendingConsent:
    request: ConsentRequest
    decisions: SimpleQueue[ConsentDecision | bool] = field(default_factory=SimpleQueue)


type _Inbox = SimpleQueue[Event | _PendingConsent | Future[Result]]


def run_subagents(subagents: Sequence[Subagent], permissions: PermissionGuard) -> Generator[Event, None, list[Result]]:
    """Run `subagents`, which share `permissions` with their parent. Yield their events, and return their results.

    On any interruption, they are all cancelled, and have ended before this generator does.
    """
    inbox: _Inbox = SimpleQueue()
    token = CancellationToken()
    consent_callback = permissions.consent_callback
    with _redirect_consent(permissions, inbox):
        executor = ThreadPoolExecutor(MAX_CONCURRENT_SUBAGENTS, "subagent")
        try:
            futures = []
            for number, subagent in enumerate(subagents, start=1):
                context = copy_context()
                context.run(current_token.set, token)
                context.run(_subagent_number.set, number)
                futures.append(executor.submit(context.run, _run_subagent, subagent, inbox))
                futures[-1].add_done_callback(inbox.put)
            running_count = len(futures)
            while running_count:
                item = wait_for_item(inbox)
                if isinstance(item, Future):
                    item.result()  # raises an unexpected exception of the worker
                    running_count -= 1
                elif isinstance(item, _PendingConsent):
                    assert consent_callback
                    item.decisions.put(consent_callback(item.request))
                else:
                    yield item
        finally:
            token.cancel()
            executor.shutdown(cancel_futures=True)
    return [future.result() for future in futures]


@contextmanager
def _redirect_consent(permissions: PermissionGuard, inbox: _Inbox) -> Iterator[None]:
    """Send consent requests to `inbox`. Only the parent's thread may prompt, since Ctrl-C interrupts no other."""

    def request_consent(request: ConsentRequest) -> ConsentDecision | bool:
        pending = _PendingConsent(replace(request, reason=f"Subagent {_subagent_number.get()} asks. {request.reason}"))
        inbox.put(pending)
        return wait_for_item(pending.decisions)

    consent_callback = permissions.consent_callback
    if consent_callback:
        permissions.consent_callback = request_consent
    try:
        yield
    finally:
        permissions.consent_callback = consent_callback


def _run_subagent(subagent: Subagent, inbox: _Inbox) -> Result:
    number = _subagent_number.get()
    try:
        with (
            subagent.open_conversation() as conversation,
            closing(conversation.send(subagent.prompt, speaker="delegate_task")) as events,
        ):
            for event in events:
                match event:
                    case ToolStarted() | ToolFinished():
                        inbox.put(replace(event, subagent=number))
                    case Notice(text):
                        inbox.put(Notice(f"Subagent {number}: {text}"))
                    case Result():
                        result = event
    except (ScholiastError, OSError) as error:
        result = Result("failed", "", Usage(), str(error), 0, "", (), ())
    if result.status != "done":  # the user sees this even if the parent's answer omits it
        inbox.put(Notice(f"Subagent {number} {result.status}: {result.reason}"))
    return result
