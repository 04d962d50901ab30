"""Where a table's rows are stored, and how they are found."""

from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, ValidationInfo, field_validator, model_validator

from coexist_platform.core.frozen import Frozen
from coexist_platform.core.names import Names
from coexist_platform.core.units import Whole


class Index(Frozen):
    model_config = ConfigDict(serialize_by_alias=True)

    type: Literal["bucket", "bloom", "record"] = "bucket"
    buckets: Annotated[Whole, Field(ge=1, le=10_000)] = 2
    is_global: bool = Field(default=False, alias="global")

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, written: Any) -> Any:
        return {"type": written} if isinstance(written, str) else written

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.type == "bucket" and self.is_global:
            raise ValueError(
                "Each partition has its own buckets, so they cannot be global. Remove `global`: "
                "a row that changes partition is moved with any index."
            )
        if self.type != "bucket" and self.buckets != type(self).model_fields["buckets"].default:
            raise ValueError(f"A {self.type} index has no buckets. Remove `buckets`.")
        return self


class Partitioning(Frozen):
    column: str
    by: Literal["value", "year", "month", "day"] = "value"

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, written: Any) -> Any:
        return {"column": written} if isinstance(written, str) else written


class Layout(Frozen):
    """The choices that only a rebuild can change."""

    key: Names = ()
    type: Literal["merge_on_read", "copy_on_write"] = "merge_on_read"
    index: Index = Index()
    partition_by: Partitioning | None = None
    concurrency: Literal["single_writer", "non_blocking"] = "single_writer"
    hudi_cdc: bool = False

    @property
    def is_shared(self) -> bool:
        return self.concurrency == "non_blocking"

    @field_validator("concurrency")
    @classmethod
    def _shared_by_bucket(cls, concurrency: str, given: ValidationInfo) -> str:
        has_buckets = given.data.get("index", Index()).type == "bucket"
        if concurrency == "non_blocking" and (
            given.data.get("type") == "copy_on_write" or not has_buckets
        ):
            raise ValueError(
                "Writers avoid each other only by adding logs to fixed buckets. Use "
                "`type: merge_on_read` and `index: bucket`, or remove `concurrency`."
            )
        return concurrency

    @field_validator("hudi_cdc")
    @classmethod
    def _one_writer_for_cdc(cls, is_on: bool, given: ValidationInfo) -> bool:
        if is_on and given.data.get("concurrency") == "non_blocking":
            raise ValueError(
                "Hudi's before images can miss a concurrent commit. "
                "Remove `hudi_cdc` or `concurrency`."
            )
        return is_on


class ExpressionIndex(Frozen):
    column: str
    function: Literal["lower", "upper", "trim", "length", "year", "month", "day", "hour"]

    @property
    def column_kinds(self) -> tuple[str, ...]:
        if self.function in ("lower", "upper", "trim", "length"):
            return ("string",)
        return ("timestamp", "timestamp_ntz", *(() if self.function == "hour" else ("date",)))
