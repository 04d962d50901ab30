"""Who the agent is, and the project as it stands at each call."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from coexist_platform.context import Context, open_context
from coexist_platform.core.reporter import Reporter
from coexist_platform.project.agent_drafts import with_drafts
from coexist_platform.project.loader import load_project


@dataclass(frozen=True)
class Session:
    root: Path
    agent: str
    reporter: Reporter = field(default_factory=Reporter)

    def running(self) -> AbstractContextManager[Context]:
        """As it is approved. An agent reaches no source that a person has not signed."""
        return open_context(load_project(self.root), self.reporter)

    def drafting(self) -> AbstractContextManager[Context]:
        """The same, with the drafts as proposals."""
        return open_context(with_drafts(load_project(self.root))[0], self.reporter)
