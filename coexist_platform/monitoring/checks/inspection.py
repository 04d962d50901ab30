"""State for one round of checks. Caches the source lookups that several tables share."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from coexist_platform.context import Context
from coexist_platform.core.errors import CoexistError

Answer = TypeVar("Answer")


class Inspection:
    def __init__(self, ctx: Context, *, thorough: bool = True) -> None:
        self.ctx = ctx
        self.thorough = thorough
        self._answers: dict[Hashable, Any] = {}

    def once(self, question: Hashable, ask: Callable[[], Answer]) -> Answer:
        """Call `ask` once per key. Errors are cached too, so that an outage costs one timeout."""
        if question not in self._answers:
            try:
                self._answers[question] = ask()
            except CoexistError as error:
                self._answers[question] = error
        if isinstance(self._answers[question], CoexistError):
            raise self._answers[question]
        answer: Answer = self._answers[question]
        return answer
