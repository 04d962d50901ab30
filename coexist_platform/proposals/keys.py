"""Chooses a table's key: the declared one, or else one that is unique in its rows."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import combinations, islice
from typing import NamedTuple

from coexist_platform.core.units import count
from coexist_platform.core.words import ID_WORDS, folded, names_for_id, words
from coexist_platform.proposals.evidence import DraftedDecision, Evidence, KeyFinding, Sample
from coexist_platform.sources.databases.sampling import KeyTest

Key = tuple[str, ...]

_KEY_WORDS = {"id", "no", "num", "key", "ref", "sku", "uuid", "guid", "seq", "line", "linje", "pos"}
_KEY_ENDINGS = re.compile(r"(nr|number|nummer|code|kode|nokkel|(?<!pa|vo|gr)(?<!val)(?<!^t)id)$")
_NOT_KEYS = re.compile(r"phone|telefon|tlf|mobil|fax|post|zip")
_MOST_TRIED, _MOST_QUERIES, _MOST_COLUMNS, _MOST_ALTERNATIVES = 12, 5, 8, 3
# A column with this few repeats is a faulty key. Adding a second column would only hide that.
_NEARLY_UNIQUE = 0.1


class Declared(NamedTuple):
    columns: Key
    what: str


def find_key(
    table: str,
    sample: Sample,
    declared: Sequence[Declared],
    hinted: Sequence[Key] = (),
    referring: Collection[str] = (),
    try_in_full: Callable[[Key], KeyTest | None] = lambda _: None,
) -> KeyFinding:
    """`declared` are the keys that the source enforces, best first. `hinted` may allow nulls."""
    if declared:
        key, others = declared[0], [other.columns for other in declared[1:]]
        reasons = [f"{key.what}. {_told(test := sample.try_key(key.columns))}"]
        unsafe = f"{listed(key.columns)} is not safe, and rows would be lost. {_told(test)}"
        warnings = [] if test.passed else [f"{unsafe} Have the source key them by other columns."]
        return KeyFinding(key.columns, reasons, others[:_MOST_ALTERNATIVES], warnings)
    passing, tempting, queries = [], list[str](), 0
    for columns in dict.fromkeys([*hinted, *islice(_candidates(table, sample), _MOST_TRIED)]):
        test = sample.try_key(columns)
        if test.passed and not sample.is_whole:
            if (queries := queries + 1) > _MOST_QUERIES:
                break
            test = try_in_full(columns) or test
        if test.passed:
            passing.append((columns, test))
        else:
            tempting.append(f"{listed(columns)} looks like a key, but is not one. {_told(test)}")
    if not passing:
        unsafe = (
            "No key is safe. The table is proposed as append-only, and stops at the first update "
            "or delete. Give it a primary key in the source, or a `key` that you know to be right."
        )
        reasons = ["The source declares no key.", *_by_chance(sample)]
        return KeyFinding((), reasons, (), [*tempting, unsafe])
    # Prefer the table's own id. A foreign key is usually unique only by chance.
    passing.sort(key=lambda found: not any(_is_its_own_id(table, name) for name in found[0]))
    passing.sort(key=lambda found: len(found[0]) == 1 and found[0][0] in referring)
    (columns, test), *rest = passing
    unenforced = (
        f"Nothing in the source keeps {listed(columns)} unique. If two rows come to share it, the "
        "table stops. Ask someone who knows the system."
    )
    return KeyFinding(
        columns,
        [f"The source declares no key, so this one was discovered. {_told(test)}"],
        [other for other, _ in rest[:_MOST_ALTERNATIVES]],
        [*tempting, unenforced],
    )


def key_decision(evidence: Evidence, others: Sequence[Evidence]) -> DraftedDecision:
    found = evidence.key
    if not found.columns:
        return DraftedDecision("append_only", True, found.reasons, found.warnings)
    reasons, warnings, name = [*found.reasons], [*found.warnings], listed(found.columns)
    cost = "A change of key is a delete and an insert, which cuts that row's history in two."
    links = (
        link for other in others for link in other.foreign_keys if link.table == evidence.table
    )
    is_text = any(evidence.columns[column] == "text" for column in found.columns)
    if times := _changes_to(evidence, found.columns):
        steady = [listed(key) for key in found.alternatives if not _changes_to(evidence, key)]
        remedy = f" {steady[0]} was not seen to change." if steady else ""
        warnings.append(
            f"The key changes: {name} was changed {count(times, 'time')}. {cost}{remedy}"
        )
    elif is_text and any(k.follows_updates and k.referred == found.columns for k in links):
        warnings.append(f"The key may change: foreign keys to it have ON UPDATE CASCADE. {cost}")
    elif contacts := [c for c in found.columns if c in evidence.personal and _changes_often(c)]:
        warnings.append(f"The key may change, as `{contacts[0]}` does in a person's life. {cost}")
    elif evidence.traffic and evidence.traffic.changes:
        reasons.append("It was not seen to change.")
    if found.alternatives:
        reasons.append(f"Alternatives: {', '.join(map(listed, found.alternatives))}.")
    return DraftedDecision("key", list(found.columns), reasons, warnings)


def listed(columns: Sequence[str]) -> str:
    return f"({', '.join(columns)})"


def _candidates(table: str, sample: Sample) -> Iterator[Key]:
    """Candidate keys: columns with key-like names, and combinations unique in the sample.

    A column that is unique by chance, such as a time or a remark, is never one.
    """
    likely = [
        name
        for name, kind in sample.columns.items()
        if kind in ("whole", "text", "number") and _is_named_as_key(name)
    ][:_MOST_COLUMNS]
    parts, found = [], list[Key]()
    for name in likely if sample.rows else ():
        test = sample.try_key([name])
        if test.repeats + test.nulls <= max(1, _NEARLY_UNIQUE * test.rows):
            found += [(name,)] * test.passed
            yield (name,)
        else:
            parts.append(name)
    yield from ((name,) for name in parts if _is_its_own_id(table, name))
    dates = [
        name for name, kind in sample.columns.items() if kind == "time" and _is_a_day(sample, name)
    ]
    for size in (2, 3):
        for columns in combinations([*parts, *dates[:2]], size):
            is_least = not any(set(key) <= set(columns) for key in found)
            if columns[0] in parts and is_least and sample.try_key(columns).passed:
                found.append(columns)
                yield columns
    if parts and not found:
        yield (parts[0],)


def _by_chance(sample: Sample) -> list[str]:
    others = (name for name, kind in sample.columns.items() if kind != "other" and sample.rows)
    unique = [n for n in others if not _is_named_as_key(n) and sample.try_key([n]).passed]
    return [f"Unique so far, but perhaps by chance: {', '.join(unique)}."] if unique else []


def _is_its_own_id(table: str, name: str) -> bool:
    return folded(name) in {*ID_WORDS, *names_for_id(table)}


def _is_named_as_key(name: str) -> bool:
    *_, last = words(name) or [""]
    is_likely = last in _KEY_WORDS or bool(_KEY_ENDINGS.search(last))
    return is_likely and not _NOT_KEYS.search(folded(name))


def _is_a_day(sample: Sample, name: str) -> bool:
    return all(len(value or "") <= len("2000-01-01") for value in sample.values[name])


def _changes_often(name: str) -> bool:
    return bool(re.search("mail|epost|phone|telefon|mobil|name|navn", folded(name)))


def _changes_to(evidence: Evidence, key: Key) -> int:
    return sum(times for columns, times in evidence.changed.items() if columns & set(key))


def _told(test: KeyTest) -> str:
    if not test.rows:
        return "There are no rows to test it on."
    rows = f"{'all' if test.is_whole else 'a sample of'} {count(test.rows, 'row')}"
    if test.passed:
        return f"It is unique and never null in {rows}."
    faults = [count(test.repeats, "repeat")] * bool(test.repeats)
    faults += [count(test.nulls, "null")] * bool(test.nulls)
    return f"It has {' and '.join(faults)} in {rows}."
