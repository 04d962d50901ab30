"""A table's decisions, each with its evidence, and the file that they make."""

import io
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML

from coexist_platform.core.units import count, written_duration
from coexist_platform.project.json_schema import SCHEMA_LINE
from coexist_platform.project.table_spec import TableFile
from coexist_platform.project.yaml_file import as_text
from coexist_platform.proposals.amounts import amount_decisions
from coexist_platform.proposals.compaction_cost import Load
from coexist_platform.proposals.evidence import DraftedDecision, Evidence
from coexist_platform.proposals.secrets import secret_key_warnings
from coexist_platform.proposals.sizing import sized, sizing_decisions

_SHAREABLE, _FEWEST_SHARING = ("type", "index", "compaction", "retention"), 10


def table_decisions(
    source: str,
    evidence: Evidence,
    found: Sequence[DraftedDecision],
    load: Load,
    price: float | None,
) -> list[DraftedDecision]:
    """`found` has the key and the personal data, which depend on the other tables too."""
    key, *personal = found
    rules: object = next((d.value for d in personal if d.setting == "personal_data"), [])
    sources = {source: {"topic": evidence.topic}}
    bare = TableFile.model_validate(
        {key.setting: key.value, "sources": sources, "personal_data": rules}
    )
    table, extras = sized(bare, load), source_settings(evidence)
    sources[source] |= {extra.setting: extra.value for extra in extras}
    return [
        key,
        DraftedDecision(
            "sources",
            sources,
            [line for extra in extras for line in extra.evidence],
            [
                *secret_key_warnings(evidence.secret_key),
                *evidence.warnings,
                *(line for extra in extras for line in extra.warnings),
            ],
        ),
        *sizing_decisions(table, load, price),
        DraftedDecision("retention", written_duration(table.retention), [table.promise]),
        *personal,
        *amount_decisions(evidence),
        *_policies(evidence),
    ]


def source_settings(evidence: Evidence) -> list[DraftedDecision]:
    return [*_exclusions(evidence), *evidence.source_settings]


def _exclusions(evidence: Evidence) -> Iterator[DraftedDecision]:
    reasons = [f"`{name}` is a secret, going by {why}." for name, why in evidence.secrets.items()]
    if names := list(dict.fromkeys([*evidence.unsent, *evidence.secrets])):
        yield DraftedDecision(
            "exclude", names, [*dict.fromkeys(evidence.unsent.values()), *reasons]
        )


def _policies(evidence: Evidence) -> Iterator[DraftedDecision]:
    if evidence.has_infinity:
        why = "It has infinite dates, which become the years 0001 and 9999."
        yield DraftedDecision("on_infinity", "clamp", [why])
    if evidence.truncates:
        why = f"It was truncated {count(evidence.truncates, 'time')}. The register is emptied too."
        yield DraftedDecision(
            "on_truncate", "apply", (), [f"{why} Remove this to stop and ask instead."]
        )


def table_text(
    name: str, evidence: Evidence, decisions: Sequence[DraftedDecision], defaults: Mapping[str, Any]
) -> str:
    lines = [SCHEMA_LINE]
    lines += comment(f"Proposed for {evidence.table}. Edit it, then run `coexist approve {name}`.")
    for decision in decisions:
        if decision.warnings or defaults.get(decision.setting) != decision.value:
            lines += ["", *(line for text in decision.evidence for line in comment(text))]
            lines += [line for text in decision.warnings for line in comment(f"WARNING: {text}")]
            lines += () if decision.value is None else _setting(decision.setting, decision.value)
    return "\n".join(lines) + "\n"


def shared_settings(tables: Sequence[Sequence[DraftedDecision]]) -> dict[str, Any]:
    """Those that at least half of many tables have."""
    chosen = [d for decisions in tables for d in decisions if d.setting in _SHAREABLE]
    uses = Counter((decision.setting, repr(decision.value)) for decision in chosen)
    often = max(_FEWEST_SHARING, (len(tables) + 1) / 2)
    return {d.setting: d.value for d in chosen if uses[d.setting, repr(d.value)] >= often}


def without_usual(decisions: Sequence[DraftedDecision]) -> list[DraftedDecision]:
    """Leaves out what no evidence calls for, so that a person's own defaults apply."""
    bare = {"key": "id", "sources": {"source": {"topic": "topic"}}}
    chosen = {d.setting: d.value for d in decisions if d.setting in _SHAREABLE and d.value}
    drafted, usual = TableFile.model_validate(bare | chosen), TableFile.model_validate(bare)
    same = {name for name in chosen if getattr(drafted, name) == getattr(usual, name)}
    if "compaction" in chosen.keys() - same:
        same.discard("type")
    return [d for d in decisions if d.warnings or d.setting not in same]


def defaults_text(settings: Mapping[str, Any]) -> str:
    lines = comment(
        "What most tables were proposed with. A key in a table's own file replaces the one here. "
        "An edit is a proposal for each table that it changes."
    )
    return "\n".join([*lines, *(f"{n}: {inline(value)}" for n, value in settings.items())]) + "\n"


def comment(text: str, mark: str = "#", width: int = 100) -> list[str]:
    """Wrap text as comment lines, removing control characters that could end the comment."""
    plain = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.wrap(
        plain,
        width,
        initial_indent=f"{mark} ",
        subsequent_indent=f"{mark}   ",
        break_on_hyphens=False,
    )


def inline(value: Any) -> str:
    """The value as one line of YAML, with `${NAME}` escaped."""
    yaml, out = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width, yaml.allow_unicode = True, 10**6, True
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    # Inside a list, a mapping with one key would lose its braces.
    yaml.dump({"": _escaped(value)}, out)
    return out.getvalue().strip().partition(": ")[2][:-1]


def _escaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _escaped(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_escaped, value))
    return as_text(value) if isinstance(value, str) else value


def _setting(name: str, value: Any) -> Iterator[str]:
    if name == "sources":
        yield f"{name}:"
        for source, settings in value.items():
            yield f"  {inline(source)}:"
            yield from (f"    {key}: {inline(part)}" for key, part in settings.items())
    elif name == "types":
        yield f"{name}:"
        yield from (f"  {inline(column)}: {inline(type_)}" for column, type_ in value.items())
    elif name == "personal_data" and value:
        yield f"{name}:"
        yield from (f"  - {inline(rule)}" for rule in value)
    else:
        yield f"{name}: {inline(value)}"
