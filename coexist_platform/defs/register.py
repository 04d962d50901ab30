"""The one resource that the register's own jobs and sensors use."""

from contextlib import AbstractContextManager

import dagster as dg
from pydantic import Field

from coexist_platform.context import Context, open_context
from coexist_platform.core.reporter import Reporter
from coexist_platform.project.loader import load_project_again

RESOURCE_KEY = "coexist_register"
"""Also the name of the parameter that takes it. No team's own resource is likely to have it."""


class RegisterResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """It names only the project. Its secrets are read when needed, and never reach Dagster."""

    project: str = Field(description="The project folder.")
    key_prefix: list[str] = Field(default=[], description="What comes first in each asset's key.")
    is_component: bool = Field(default=False, description="Whether the code location is a team's.")

    def opened(self) -> AbstractContextManager[Context]:
        """From the project's current files, so an edit needs no reload."""
        return open_context(load_project_again(self.project), Reporter())

    def key(self, *parts: str) -> dg.AssetKey:
        return dg.AssetKey([*self.key_prefix, *parts])
