"""Hands each batch to the user's own function."""

import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from coexist_platform.core.errors import Outage, UsageError, describe
from coexist_platform.migration.write_back.change import BEHIND_ANOTHER, Numbers, WriteBackChange


class FunctionTarget:
    takes_net_changes = False

    def __init__(self, root: Path, file: str, name: str) -> None:
        self._name, (module, _, function) = name, name.rpartition(".")
        if str(root) not in sys.path:
            sys.path.insert(0, str(root))
        try:
            self._function = getattr(import_module(module), function)
        except Exception as error:
            cause = f"`write_back` names {name}, which cannot be imported ({type(error).__name__})."
            remedy = "Name it from the project's folder, as in `resources.erp.deliver`."
            raise UsageError(file, cause, remedy) from None

    def offsets(self) -> dict[int, int]:
        return {}

    def deliver(
        self, changes: Sequence[WriteBackChange], numbers: Numbers, since: dict[int, int] | None
    ) -> None:
        """A call has a row at most once, so that nothing follows a change that is refused."""
        call, refused = dict[str, WriteBackChange](), dict[str, WriteBackChange]()
        for change in changes:
            if change.row_key in call:
                refused |= self._call(call)
                call = {}
            if earlier := refused.get(change.row_key):
                change.refuse(BEHIND_ANOTHER, may_pass=earlier.may_pass)
            else:
                call[change.row_key] = change
        self._call(call)

    def _call(self, changes: dict[str, WriteBackChange]) -> dict[str, WriteBackChange]:
        """Returns those that it refuses."""
        try:
            if changes:
                self._function(list(changes.values()))
        except Exception as error:
            raised = describe(error).removeprefix("Unexpected ").removesuffix(" Please report it.")
            remedy = "The batch is sent again. For a row that can never pass, call its `refuse`."
            raise Outage(self._name, f"It raised {raised}", remedy) from None
        return {row: change for row, change in changes.items() if change.refusal}
