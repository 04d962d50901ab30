import sqlite3
from contextlib import closing

import pytest

from coexist_platform.core.reporter import Reporter
from coexist_platform.proposals.drafter import ProposalRequest
from coexist_platform.proposals.proposing import propose
from tests.support.events import write_capture


class Source:
    """A SQLite database, or a file of events, to propose from."""

    def __init__(self, site, folder):
        self.site, self.folder = site, folder

    def execute(self, script):
        path = self.folder / "erp.sqlite"
        with closing(sqlite3.connect(path)) as database:
            database.executescript(script)
        self.site.resources("erp", sources={"erp": {"database": {"url": f"sqlite:///{path}"}}})
        return self

    def propose(self, *topics, **request):
        if topics:
            records = [record for topic in topics for record in topic.records]
            request["events"] = write_capture(self.folder / "events.jsonl", records)
        with (ctx := self.site.ctx).sources:
            self.outcome = propose(ctx, "erp", ProposalRequest(**request), Reporter())
        return {table.table: table for table in self.outcome.tables}

    def rules(self):
        """As (subject, by, through, blank), read back from the files."""
        return {
            name: [(r.subject, r.by, r.through, r.blank) for r in spec.personal_data]
            for name, spec in self.site.ctx.project.written.items()
        }

    def text(self):
        files = (path for path in self.site.root.rglob("*") if path.is_file())
        return repr(self.outcome) + "".join(p.read_text(errors="replace") for p in files)


@pytest.fixture
def source(empty_site, tmp_path):
    return Source(empty_site, tmp_path)
