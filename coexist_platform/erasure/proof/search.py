"""Searches everything that the register stores for the erased people of one subject."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from itertools import chain
from pathlib import Path

from coexist_platform.context import Context
from coexist_platform.core.keys import key_text
from coexist_platform.embedded.scratch import scratch_files
from coexist_platform.erasure.access.files import exports_of
from coexist_platform.erasure.events import read_events
from coexist_platform.erasure.proof.collector import Collector
from coexist_platform.erasure.proof.executors import note_absences
from coexist_platform.erasure.proof.findings import Cell, Doubt, Findings, Place
from coexist_platform.erasure.proof.table_files import TableSearch
from coexist_platform.erasure.subjects import erasure_tables, matcher_for
from coexist_platform.ingest.decode import decoded_letters
from coexist_platform.ingest.source_stream import SourceStream
from coexist_platform.io.locations import matching, walk, within
from coexist_platform.ledger.ledger import Ledger
from coexist_platform.ledger.suppressions import SuppressionList
from coexist_platform.privacy.matching import SubjectMatcher
from coexist_platform.project.locations import storage_of
from coexist_platform.project.permissions import TABLE_FOLDERS
from coexist_platform.project.project import Project
from coexist_platform.project.table_spec import TableSpec
from coexist_platform.table.stored import StoredTable


def search_register(
    ctx: Context, subject: str, listed: SuppressionList, *, thorough: bool = False
) -> Findings:
    (findings := new_findings(ctx.project, subject)).is_thorough = thorough
    for spec in erasure_tables(ctx.project, subject, listed):
        search_table(ctx, spec, listed, findings)
    for where in ctx.ledger.database.residue():
        why = f"There are bytes in {where} that belong to no row."
        findings.doubts.append(Doubt(_in_ledger(ctx.ledger, ""), why))
    findings.doubts += _strangers(ctx.project)
    return findings


def new_findings(project: Project, subject: str) -> Findings:
    others = (name for name, spec in project.tables.items() if not spec.rules_for(subject))
    return Findings(tables_passed_over=tuple(others))


def search_table(
    ctx: Context, spec: TableSpec, listed: SuppressionList, findings: Findings
) -> None:
    if (matcher := matcher_for(ctx.store(spec), listed)) is None:
        findings.doubts += _without_columns(ctx.store(spec))
        return
    note_absences(ctx, matcher)
    earlier = ctx.ledger.erasures.files(table_name=spec.name)
    TableSearch(ctx.store(spec), Collector(matcher, findings, earlier)).run()
    for source_stream in spec.streams:
        _search_letters(ctx, source_stream, matcher, findings)
    _search_assigned_keys(ctx.ledger, matcher, findings)


def search_scratch(project: Project, findings: Findings, cleared_at: Mapping[int, float]) -> None:
    """Shuffle and spill files cannot be decoded, so any from before the erasure is a finding."""
    for path, written_at in scratch_files(project).items():
        findings.searched.add(place := Place("", "spark_scratch", path))
        for erasure in (erasure for erasure, at in cleared_at.items() if written_at < at):
            findings.traces[erasure].add(place)


def search_exports(
    project: Project, listed: SuppressionList, findings: Findings, pending: Container[int]
) -> None:
    """An export for a person who is gone has only what is held, and may stay."""
    for erasure, folder in exports_of(project, listed):
        findings.searched.add(place := Place("", "exports", folder))
        if erasure in pending:
            findings.traces[erasure].add(place)


def _search_letters(
    ctx: Context, spec: TableSpec, matcher: SubjectMatcher, findings: Findings
) -> None:
    table, stream = spec.name, SourceStream.of(ctx, spec)
    letters = ctx.ledger.dead_letters.open_from(spec)
    place = _in_ledger(ctx.ledger, table)
    findings.searched.add(place._replace(table=""))
    runs = decoded_letters(ctx.sources, spec, letters)
    readings = (one for _, changes in runs for one in read_events(stream, matcher, changes))
    for letter, reading in zip(letters, readings, strict=True):
        findings.keys |= reading.keys
        for match in reading.mentions:
            cell = Cell(table, f"in dead letter {letter.id}", match.blank[0], match.is_exposed)
            findings.mentions[match.erasure].add(cell)
        for erasure in reading.exposes:
            findings.traces[erasure].add(place)
            findings.letters[letter.id] = table
        if not reading.is_certain:
            why = f"Dead letter {letter.id} cannot be decoded. Replay or discard it."
            findings.doubts.append(Doubt(place, why))


def _search_assigned_keys(ledger: Ledger, matcher: SubjectMatcher, findings: Findings) -> None:
    table, rows = matcher.spec.name, defaultdict(set)
    for key, assigned in ledger.write_backs.all_assigned(table):
        rows[key].add(key)
        rows[key_text(assigned)].add(key)
    for listed in matcher.on_keys(list(rows)) if rows else ():
        if matcher.deletes_for(listed.erasure):
            findings.traces[listed.erasure].add(_in_ledger(ledger, table))
            findings.assigned |= {(table, key) for key in rows[listed.text]}


def _without_columns(store: StoredTable) -> Iterator[Doubt]:
    """Flags the files and dead letters of a table with no committed schema to decode them by."""
    why = f"It has no rows committed, so this cannot be read. Run `coexist ingest {store.name}`."
    for folder in store.folders:
        for path in walk(folder):
            is_data = path.suffix in (".parquet", ".draft") or ".log." in path.name
            if is_data and ".hoodie" not in within(folder, path).parts:
                yield Doubt(Place(store.name, "leftovers", path), why)
    if store.ledger.dead_letters.open_counts().get(store.name):
        why = "It has dead letters, and no columns to read them by. Replay or discard them."
        yield Doubt(_in_ledger(store.ledger, store.name), why)


def _in_ledger(ledger: Ledger, table: str) -> Place:
    # A PostgreSQL URL is not a path, so it gets a fixed label.
    place = ledger.database.place
    return Place(table, "ledger", Path("the ledger" if "://" in place else place))


def _strangers(project: Project) -> Iterator[Doubt]:
    why = "No approved table file describes this, so it cannot be searched. Move it, or add one."
    for folder in TABLE_FOLDERS:
        for path in matching(storage_of(project) / folder, "*"):
            files = (p for p in chain([path], walk(path)) if p.is_file() and p.stat().st_size)
            if path.name not in project.tables and any(files):
                yield Doubt(Place("", "other", path), why)
