"""Processes, and the decisions that move them from one source to another."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from coexist_platform.core.checkpoint import Stream
from coexist_platform.core.frozen import Frozen
from coexist_platform.core.names import Names
from coexist_platform.core.signature import Signature
from coexist_platform.core.units import count
from coexist_platform.project.settings import Property


def _process_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,99}", name):
        raise ValueError("Name the process in letters, digits and hyphens.")
    return name


def _one_or_more(written: object) -> object:
    return written if isinstance(written, list) else [written]


ProcessName = Annotated[str, AfterValidator(_process_name)]


class Part(Frozen):
    """Some of a table's columns, some of its rows, or some columns of some rows."""

    process: ProcessName
    columns: Names = ()
    rows: dict[
        str,
        Annotated[
            tuple[Property, ...],
            BeforeValidator(_one_or_more, json_schema_input_type=Property | list[Property]),
        ],
    ] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_a_part(self) -> Self:
        if not (self.columns or self.rows):
            raise ValueError("Give it `columns`, `rows` or both.")
        return self


class Offsets(Frozen):
    """A position in one topic: an offset for each partition."""

    topic_id: str = ""
    ends: Mapping[int, int] = Field(default_factory=dict)

    def is_reached_by(self, stream: Stream) -> bool:
        """Whether the stream has read this far. Always true if the topic has been replaced."""
        is_replaced = self.topic_id and stream.topic_id not in ("", self.topic_id)
        return bool(is_replaced) or all(stream.offsets.get(p, 0) >= n for p, n in self.ends.items())


class Decision(Frozen):
    format: Literal[1] = 1
    number: int = 0
    signed: Signature

    @property
    def at(self) -> datetime:
        return self.signed.at

    @property
    def summary(self) -> str:
        raise NotImplementedError


class Handover(Decision):
    process: str
    to: str
    barrier: dict[str, dict[str, Offsets]]
    """By table, then source: the offsets from which the new owner applies."""
    forced_past: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        return f"{self.process} handed to {self.to}{', by force' * bool(self.forced_past)}"


class Retirement(Decision):
    source: str
    last: dict[str, Offsets]
    """The final offsets for each table. Any record after them is a late write."""
    forced_past: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        return f"{self.source} retired{', by force' * bool(self.forced_past)}"


class Resolution(Decision):
    table: str
    conflicts: tuple[int, ...]
    kept: Literal["register", "theirs"]

    @property
    def summary(self) -> str:
        return f"{count(len(self.conflicts), 'conflict')} in {self.table} resolved: {self.kept}"
