"""Tools that say what an erasure or a handover would do. Only a person can carry one out."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from coexist_platform.agent.pages import MOST_ITEMS, Answer, bounded, page
from coexist_platform.agent.session import Session
from coexist_platform.erasure.ids import given_ids
from coexist_platform.erasure.plan import plan_erasure, plan_facts
from coexist_platform.migration.handover import handover_gates


@dataclass(frozen=True)
class Planning:
    session: Session

    def plan_erasure(
        self,
        subject: str,
        ids: Annotated[
            list[str | int | list[str | int]], Field(min_length=1, max_length=MOST_ITEMS)
        ],
    ) -> Answer:
        """Counts what erasing them would delete and hold. An id of several parts is a list."""
        with self.session.running() as ctx:
            people = given_ids(
                ctx.project, subject, [tuple(one) if isinstance(one, list) else one for one in ids]
            )
            facts = plan_facts(ctx, plan_erasure(ctx, subject, people, ()), with_keys=False)
        # A partition's folder is named after a value.
        for table in facts["tables"]:
            table["file_versions"] = len(table["file_versions"])
        answer: Answer = bounded(facts | {"doubts": len(facts["doubts"])})
        return answer

    def plan_handover(self, process: str, to: str) -> Answer:
        """The gates of a handover, and whether each would pass now."""
        with self.session.running() as ctx:
            return page(handover_gates(ctx, process, to), 0)
