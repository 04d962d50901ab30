"""An erasure's plan, as a sentence and a short table."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from coexist_platform.core.remarks import some_of
from coexist_platform.core.units import count
from coexist_platform.erasure.receipt_page import planned_lines

_MOST_IDS = 20
_UNMATCHED = "Nothing in the register matches. Check the id, or set `anyway`."


def plan_sentence(facts: dict[str, Any]) -> str:
    told = ["A dry run: nothing was changed."]
    if unmatched := facts["unmatched"]:
        told.append(f"Nothing matches: {some_of(unmatched)}.")
    if facts["people"]:
        people, tables = (
            count(facts["people"], facts["subject"]),
            count(len(facts["tables"]), "table"),
        )
        told.append(f"It would erase {people} from {tables}, by {facts['deadline'][:10]}.")
    return " ".join(told)


def plan_rows(facts: dict[str, Any]) -> list[dict[str, str]]:
    """An id is named by its place in the request, since Dagster must not keep it."""
    return [{"where": where, "what": what.replace("`", "")} for where, what in _rows(facts)]


def _rows(facts: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield from ((place, _UNMATCHED) for place in facts["unmatched"][:_MOST_IDS])
    if more := facts["unmatched"][_MOST_IDS:]:
        yield count(len(more), "more id"), _UNMATCHED
    for number in facts["erased_before"][:_MOST_IDS]:
        yield f"Erasure {number}", "It has one of them already, and is taken further."
    yield from ((table["table"], planned_lines(facts, table)) for table in facts["tables"])
    mentions = Counter((f"{m['table']}.{m['column']}", m["redacted"]) for m in facts["mentions"])
    for (column, is_redacted), number in mentions.items():
        fate = "to be redacted" if is_redacted else "to be left, unless `redact` names the column"
        yield column, f"{count(number, 'mention')} {fate}"
    yield from ((table, "It could not be searched for mentions.") for table in facts["unread"])
    if doubts := facts["doubts"]:
        yield (
            count(len(doubts), "file"),
            "Not decoded, which would block the proof. `coexist erase --dry-run` says where.",
        )
