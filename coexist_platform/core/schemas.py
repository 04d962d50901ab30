"""Where a message's Avro schema comes from."""

from typing import Literal, NamedTuple, Protocol


class SchemaId(NamedTuple):
    kind: Literal["id", "guid", "global"]
    value: str
    part: Literal["key", "value"] = "value"
    """A topic's keys and its values have a subject each."""


class SchemaStore(Protocol):
    def fetch(self, schema_id: SchemaId) -> list[str]:
        """The schema's text, after the text of each schema it refers to.

        Raises BadRecord if there is no such schema, and Outage if the store cannot tell.
        """
