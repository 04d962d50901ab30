"""A table file, and what of it has been approved."""

from collections.abc import Collection, Mapping

from coexist_platform.config.erasability import broken_links, require_erasable
from coexist_platform.config.references import broken_references
from coexist_platform.config.reserved_options import why_reserved
from coexist_platform.config.yaml_file import YamlFile
from coexist_platform.model.approval import (
    APPROVALS_FILE,
    Approval,
    Decisions,
    Proposal,
    changes_between,
    decisions_of,
    digest_of,
    under,
)
from coexist_platform.model.errors import UsageError, suggest
from coexist_platform.model.settings import Settings, as_property
from coexist_platform.model.table_spec import TableFile, TableSpec


def read_table(name: str, file: YamlFile, settings: Settings) -> TableSpec:
    spec = TableSpec.model_construct(name=name, **dict(file.validate(TableFile)))
    for source in spec.sources if settings.sources else ():
        if source not in settings.sources:
            raise UsageError(
                file.place(["sources", source]),
                f"No file in resources/ describes the source `{source}`.",
                suggest(source, settings.sources),
            )
    for option in spec.hudi_options:
        if why := why_reserved(option):
            raise UsageError(
                file.place(["hudi_options", option]), f"`{option}` {why}.", "Remove it."
            )
    require_erasable(spec, file)
    return spec


def as_approved(
    spec: TableSpec, file: YamlFile, approval: Approval | None, settings: Settings
) -> tuple[TableSpec | UsageError | None, Proposal | None]:
    """The table as it may run, or why it cannot; and whatever waits for a signature."""
    edited = spec, _decisions(spec, file)
    if approval is None:
        return None, Proposal(*edited, changes_between(None, edited), is_new=True)
    if approval.digest == digest_of(spec.name, edited[1]):
        return spec, None
    document = under(approval.decisions, spec)
    # Its text has been through the environment already, all but the raw options.
    signed = YamlFile(APPROVALS_FILE, document, expands=("hudi_options",))
    try:
        approved = read_table(spec.name, signed, settings)
    except UsageError as error:
        cause = f"It cannot run as it was approved. {error.cause}"
        refusal = UsageError(spec.file, cause, f"Run `coexist approve {spec.name}`.")
        return refusal, Proposal(*edited, changes_between(None, edited), is_new=False)
    if changes := changes_between((approved, _decisions(approved, signed)), edited):
        return approved, Proposal(*edited, changes, is_new=False)
    return spec, None


def link_errors(tables: Mapping[str, TableSpec], unknown: Collection[str]) -> dict[str, UsageError]:
    """The tables that name another in vain. A link to an `unknown` one may yet be right."""
    return broken_links(tables, unknown) | broken_references(tables, unknown)


def _decisions(spec: TableSpec, file: YamlFile) -> Decisions:
    """A raw option from the environment may be a secret, so it is recorded by its name."""
    decisions = decisions_of(spec)
    for option, written in (file.document.get("hudi_options") or {}).items():
        if "${" in str(written):
            decisions["hudi_options"][option] = as_property(written)
    return decisions
