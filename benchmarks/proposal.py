"""Sets the compaction that `propose` predicts beside what a running project then spends.

Start `coexist demo`, let it run for a few minutes, and give this its folder.
"""

import argparse
import sys
import time
from pathlib import Path

from coexist_platform.context import open_context
from coexist_platform.core.reporter import Reporter
from coexist_platform.core.units import format_size
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.ledger.spending import DAY
from coexist_platform.project.loader import load_project
from coexist_platform.proposals.drafter import ProposalRequest
from coexist_platform.proposals.proposing import propose


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--project", type=Path, default=Path())
    parser.add_argument("--minutes", type=float, default=15)
    given = parser.parse_args()

    project, started = load_project(given.project), time.time()
    with open_context(project, Reporter()) as ctx:
        predicted = propose(ctx, "erp", ProposalRequest(dry_run=True), Reporter()).tables
    time.sleep(60 * given.minutes)
    days, total = (time.time() - started) / DAY, [0, 0]
    lines = ["| Table | Predicted a day | Spent a day | Compactions | Ratio |", "|---" * 5 + "|"]
    for table in predicted:
        spends = [s for s in Ledger(project).spending.last_day(table.table) if s.at > started]
        figures = [table.compaction_bytes_per_day, sum(spend.size for spend in spends) / days]
        total = [a + b for a, b in zip(total, figures, strict=True)]
        lines.append(line(table.table, *figures, len(spends)))
    sys.stdout.write("\n".join([*lines, line("All", *total, ""), ""]))


def line(name, predicted, spent, times):
    ratio = f"{predicted / spent:.2f}" if spent else "-"
    return f"| {name} | {format_size(predicted)} | {format_size(spent)} | {times} | {ratio} |"


if __name__ == "__main__":
    main()
