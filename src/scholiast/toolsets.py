"""Where every toolset is registered. To add a tool, write a `Toolset` and register it here."""

from typing import TYPE_CHECKING, Protocol

from scholiast.agent.browser.toolset import BrowserToolset
from scholiast.agent.delegation.tool import DelegationToolset, SubagentFactory
from scholiast.agent.tools.consultation import Consultant, ConsultationToolset
from scholiast.agent.tools.deferred import ToolGroup
from scholiast.agent.tools.files import FileToolset
from scholiast.agent.tools.mcp.toolset import McpToolset
from scholiast.agent.tools.registry import ToolsetRegistry
from scholiast.agent.tools.retrieval import KnowledgeToolset, RecallToolset, SkillToolset, TruncatedOutputToolset
from scholiast.agent.tools.terminal import ProcessToolset, TerminalToolset
from scholiast.agent.tools.web import WebToolset
from scholiast.conversations.recall_service import RecallService
from scholiast.core.settings.schema import Settings
from scholiast.jobs.board.tool import BoardToolset
from scholiast.jobs.tool import JobToolServices, JobToolset
from scholiast.knowledge.service import KnowledgeService
from scholiast.learning.tools import LearningServices, MemoryToolset, SkillProposalToolset
from scholiast.store.database import Database
from scholiast.store.tainted_files import TaintedFiles

if TYPE_CHECKING:
    from scholiast.agent.tools.mcp.pool import ConnectionPool
    from scholiast.jobs.board.service import BoardService


class ToolServices(LearningServices, JobToolServices, Protocol):
    """The services that toolsets are created from."""

    settings: Settings
    database: Database
    tainted_files: TaintedFiles

    @property
    def knowledge(self) -> KnowledgeService: ...

    @property
    def recall(self) -> RecallService: ...

    @property
    def consultation(self) -> Consultant: ...

    @property
    def agent(self) -> SubagentFactory: ...

    @property
    def board(self) -> BoardService: ...

    @property
    def mcp_pool(self) -> ConnectionPool: ...


def create_toolset_registry(services: ToolServices) -> ToolsetRegistry:
    """Register the toolsets under their names in `agent.tools`.

    The order is that of the tools in a request, which is part of the prompt prefix that providers cache.
    """
    settings = services.settings
    registry = ToolsetRegistry()
    registry.register("files", FileToolset(services.database, services.tainted_files))
    registry.register("terminal", TerminalToolset())
    registry.register("terminal", ProcessToolset(), deferred=ToolGroup("process", "background commands"))
    registry.register("web", WebToolset(settings.web, services.database, services.tainted_files))
    registry.register(
        "browser",
        BrowserToolset(settings.browser, services.database, services.tainted_files),
        deferred=ToolGroup("browser", "log in, click, fill forms"),
    )
    registry.register("knowledge", KnowledgeToolset(services.knowledge), returns_stored_text=True)
    registry.register("archive", RecallToolset(services.recall), returns_stored_text=True)
    registry.register("skills", SkillToolset(), returns_stored_text=True)
    registry.register("output", TruncatedOutputToolset(), always_enabled=True, returns_stored_text=True)
    registry.register(
        "consult", ConsultationToolset(settings.agent.consult, services.consultation), always_enabled=True
    )
    has_mcp_servers = bool(settings.get_enabled_mcp_servers())
    registry.register("mcp", McpToolset(has_mcp_servers, lambda: services.mcp_pool), always_enabled=True)
    registry.register("memory", MemoryToolset(services), returns_stored_text=True)
    registry.register("skills", SkillProposalToolset(services), returns_stored_text=True)
    registry.register(
        "jobs", JobToolset(services), returns_stored_text=True, deferred=ToolGroup("propose_job", "scheduled work")
    )
    registry.register(
        "jobs",
        BoardToolset(settings.agent.assign, lambda: services.board),
        returns_stored_text=True,
        deferred=ToolGroup("file_task", "assign work to another expert"),
    )
    registry.register(
        "delegation",
        DelegationToolset(lambda: services.agent),
        returns_stored_text=True,  # a report is a model's text, and so no evidence
        deferred=ToolGroup("delegate_task", "subagents"),
    )
    return registry
