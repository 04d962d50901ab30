"""The register as a Dagster Component, for a team's own `dg` project."""

import dagster as dg
from pydantic import Field

from coexist_platform.defs.placement import Placement
from coexist_platform.defs.register import RegisterResource
from coexist_platform.defs.register_definitions import register_definitions


class RegisterComponent(dg.Component, dg.Model, dg.Resolvable):
    """A register of Hudi tables, with its assets, checks, jobs, sensors and schedules."""

    project: str = Field(
        description="The register's folder, from the root of the Dagster project.",
        examples=["register"],
    )
    key_prefix: str = Field(
        default="",
        description="What comes first in each asset's key.",
        examples=["erp", "finance/erp"],
    )
    group_name: str = Field(
        default="register", description="The group of tables that `groups` leaves."
    )
    groups: dict[str, list[str]] = Field(
        default={},
        description="Each group's tables, by name or pattern.",
        examples=[{"sales": ["orders", "order_*"]}],
    )
    owners: list[str] = Field(
        default=[], description="Addresses, or teams as `team:NAME`.", examples=[["team:data"]]
    )

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        register = RegisterResource(
            project=str((context.project_root / self.project).resolve()),
            key_prefix=[part for part in self.key_prefix.split("/") if part],
            is_component=True,
        )
        return register_definitions(register, Placement(self.group_name, self.groups, self.owners))
