"""The keys that a target gives to new rows. The ledger has them, so none is inserted twice."""

from collections.abc import Sequence

from coexist_platform.context import Context
from coexist_platform.core.keys import key_text
from coexist_platform.io.failpoints import failpoint
from coexist_platform.migration.write_back.change import WriteBackChange
from coexist_platform.migration.write_back.owed import Owed
from coexist_platform.project.table_spec import TableSpec


class AssignedNumbers:
    """For one batch."""

    def __init__(
        self, ctx: Context, spec: TableSpec, changes: Sequence[tuple[Owed, WriteBackChange]]
    ) -> None:
        self._ledger, self._spec, self._changes = ctx.ledger.write_backs, spec, changes
        self._new = {change: owed.key for owed, change in changes if change.needs_number}
        self._known = self._ledger.assigned(spec, self._new.values())

    def still_to_send(self) -> list[WriteBackChange]:
        """Without the inserts that got their numbers before a kill."""
        for change, key in () if self._spec.source.own_key else self._new.items():
            if (known := self._known.get(key)) and known.is_committed:
                change.assigned = known.text
        return [change for _, change in self._changes if change.assigned is None]

    def earlier(self, change: WriteBackChange) -> str | None:
        known = self._known.get(self._new[change])
        return known.text if known else None

    def note(self, changes: Sequence[WriteBackChange]) -> None:
        if keys := {self._new[change]: str(change.assigned) for change in changes}:
            self._ledger.assign(self._spec, keys, is_committed=False)
            failpoint("write_back.numbered")

    def confirm(self) -> None:
        """A row that the target does not number keeps the key that it was sent under."""
        keys = dict[str, str]()
        for change, key in self._new.items():
            sent = None if self._spec.source.own_key else next(iter(change.key.values()))
            number = sent if change.assigned is None else change.assigned
            keys |= {} if change.refusal or number is None else {key: str(number)}
        self._ledger.assign(self._spec, keys, is_committed=True)

    def forget_deleted(self) -> None:
        """A module may use such a row's key again."""
        done = ((owed, c) for owed, c in self._changes if not (c.refusal or c.theirs))
        if gone := {owed.key for owed, c in done if c.op == "delete"} - {*self._new.values()}:
            known = () if self._spec.source.own_key else self._ledger.all_assigned(self._spec.name)
            gone |= {key for key, number in known if key_text(number) in gone}
            self._ledger.unassign(self._spec.name, gone, self._spec.source_name)
