"""Tells the tables that only make an ERP run from those that record its business."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from coexist_platform.core.words import singular, words
from coexist_platform.proposals.evidence import Evidence
from coexist_platform.proposals.links import Link
from coexist_platform.proposals.nouns import is_of_people
from coexist_platform.proposals.typed_references import References, is_annotation

# Each is searched for in a table's words, in the singular and joined by spaces.
_KINDS = {
    "It keeps sessions or logins.": r"\b(session|token|login attempt|api ?key|nonce)$",
    "It is a cache.": r"\bcache$",
    "It is a queue or a schedule of background jobs.": r"\b(queue|outbox|cron|cronjob)$"
    r"|\b(queue|delayed|background|failed) job$|^(qrtz|celery|hangfire)\b",
    "It records the schema's own versions.": r"\bmigration( history)?$|^(flyway|alembic)\b"
    r"|^databasechangelog|\bschema (version|history)$",
    "It holds temporary rows.": r"^(tmp|temp)\b|\b(tmp|temp|wizard)$",
}
_SOFTWARE = {"model", "field", "column", "table", "view", "window", "form", "menu", "ui", "icon"}
_SOFTWARE |= {"action", "module", "plugin", "trigger", "cron", "session", "cache", "queue", "acl"}
_SOFTWARE |= {"translation", "widget", "wizard", "node", "attribute", "permission"}
_FEWEST_KINDS, _LEAST_SHARE = 3, 1 / 3
_STAMPS = re.compile(r"creat|writ|updat|modif|chang|guid|uuid")


def machinery(
    tables: Mapping[str, Evidence], links: Mapping[str, Sequence[Link]], references: References
) -> dict[str, str]:
    """Each such table, with the reason."""
    named = {name: why for name, table in tables.items() if (why := _by_name(table))}
    # A till's session has takings, and orders refer to it.
    found = {
        name: why for name, why in named.items() if "number" not in tables[name].columns.values()
    }
    own = dict(_metadata(tables))
    # An ERP may keep its users' notes and attachments among its own tables.
    on_business = {n for n in own if any(target not in own for _, target in references[n])}
    found = {
        n: why for n, why in own.items() if not (n in on_business and is_annotation(tables[n]))
    } | found
    needed = {link.table for n in tables.keys() - found for link in links[n] if link.is_required}
    for name in needed & named.keys() & found.keys():
        if not words(tables[name].table.name)[-1].startswith(("cache", "cron")):
            del found[name]
    for name, table in tables.items():
        if name not in found and (why := _serves(table, links[name], found)):
            found[name] = why
    unsafe = "Its key looks like a secret, and a key cannot be excluded."
    return {name: unsafe for name, table in tables.items() if table.secret_key} | found


def _by_name(table: Evidence) -> str | None:
    text = " ".join(map(singular, words(table.table.name)))
    return next((why for why, pattern in _KINDS.items() if re.search(pattern, text)), None)


def _metadata(tables: Mapping[str, Evidence]) -> Iterator[tuple[str, str]]:
    """Tables with one prefix, of which many are named for parts of a program."""
    named = {name: list(map(singular, words(t.table.name))) for name, t in tables.items()}
    firsts = {parts[0] for parts in named.values() if parts}
    # Some ERPs give every table the same prefix.
    skipped = len(firsts) == 1 and len(tables) > 1
    families = defaultdict(dict)  # type: dict[tuple[str, str], dict[str, set[str]]]
    for name, parts in ((name, parts[skipped:]) for name, parts in named.items()):
        if len(parts) > 1:
            families[tables[name].table.schema, parts[0]][name] = _SOFTWARE & set(parts)
    for (_, prefix), members in families.items():
        kinds, hits = set().union(*members.values()), sum(map(bool, members.values()))
        if len(kinds) >= _FEWEST_KINDS and hits >= _LEAST_SHARE * len(members):
            why = f"It is the ERP's own metadata, like most tables that start with `{prefix}`."
            for name in members:
                table = tables[name]
                if "number" not in table.columns.values() and not is_of_people(table):
                    yield name, why


def _serves(table: Evidence, links: Sequence[Link], found: Mapping[str, str]) -> str | None:
    ids = {*table.key.columns, *(column for link in links for column in link.by)}
    rest = [c for c in table.columns if c not in ids and not _STAMPS.search(c.lower())]
    if not rest and any(link.is_required and link.table in found for link in links):
        return "It only links to a table that is left out."
    if table.secrets and len(rest) <= 2 and not is_of_people(table):
        return "It holds little but secrets."
    return None
