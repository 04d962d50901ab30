"""One YAML file, validated, with errors that point at a line."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, RoundTripConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import ScalarNode

from coexist_platform.core.errors import UsageError, suggest, unreadable
from coexist_platform.core.text import decode_text, without_code_fences

Model = TypeVar("Model", bound=BaseModel)
Location = Sequence[str | int]

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
# Web pages turn the spaces before and after a key into no-break spaces, which YAML takes for text.
_LAYOUT = re.compile(r"(?m)^[ \xa0-]*(?:[\w.]+:[ \xa0]*)?")
_QUOTED = re.compile(r"""(?<=alias|andle) ['"].*""")
_MOST_VALUES = 50_000
_NOT_YAML = "This is not YAML.", "Save it as plain UTF-8 text."
_EXPECTED = {
    "dict_type": "Write `name: value` pairs.",
    "model_type": "Write `name: value` pairs.",
    "tuple_type": "Write a list, such as `[a, b]`.",
    "string_type": "Write text, in quotes if need be.",
}


class _AsWritten(RoundTripConstructor):
    """`0150`, `1.50` and `12e3` stay text. As numbers, a code or a password would be altered."""

    def construct_number(self, node: ScalarNode) -> Any:
        number = RoundTripConstructor.yaml_constructors[str(node.tag)](self, node)
        return number if str(number) == node.value else node.value


for _kind in ("int", "float"):
    _AsWritten.add_constructor(f"tag:yaml.org,2002:{_kind}", _AsWritten.construct_number)


@dataclass(frozen=True)
class YamlFile:
    name: str
    document: Any
    """Cached and shared between readers of the same text, so it must not be mutated."""
    expands: tuple[str, ...] | None = None
    """The only sections in which `${NAME}` is replaced, if not all."""
    layers: tuple["YamlFile", ...] = ()
    """The files that it was merged from, if any. The first that has a key gave it."""

    @classmethod
    def read(cls, path: Path, name: str) -> "YamlFile":
        try:
            return cls.of_bytes(path.read_bytes(), name)
        except OSError as error:
            raise unreadable(name, error) from None

    @classmethod
    def of_bytes(cls, content: bytes, name: str) -> "YamlFile":
        text = without_code_fences(decode_text(content))
        return cls.of_text(_LAYOUT.sub(lambda spaces: spaces[0].replace("\xa0", " "), text), name)

    @classmethod
    def of_text(cls, text: str, name: str) -> "YamlFile":
        try:
            document = _parsed(text)
        except MarkedYAMLError as error:
            raise _syntax_error(name, error) from None
        except (YAMLError, ValueError, RecursionError):
            raise UsageError(name, *_NOT_YAML) from None
        return cls(name, {} if document is None else document)

    def validate(self, model: type[Model]) -> Model:
        try:
            budget = iter(range(_MOST_VALUES))
            return model.model_validate(self._expand(self.document, (), budget, self._variable))
        except ValidationError as error:
            # A misspelt key also makes the right one missing; the misspelling is the cause.
            first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
            raise self._explain(first, model) from None

    def place(self, location: Location) -> str:
        if self.layers:
            having = (file for file in self.layers if location and location[0] in file.document)
            return next(having, self.layers[0]).place(location)
        node, line = self.document, 0
        for step in location:
            try:
                line, node = node.lc.data[step][0], node[step]
            except (AttributeError, LookupError, TypeError):
                break
        return f"{self.name}:{line + 1}"

    def variables(self) -> list[tuple[Location, str]]:
        """Each text that uses `${NAME}`, with where it stands."""
        found = []

        def note(match: re.Match[str], location: Location) -> str:
            found.extend([] if match[1] else [(location, match.string)])
            return ""

        self._expand(self.document, (), iter(range(_MOST_VALUES)), note)
        return found

    def _expand(
        self,
        node: Any,
        location: Location,
        budget: Iterator[int],
        value: Callable[[re.Match[str], Location], str],
    ) -> Any:
        if next(budget, None) is None or len(location) > 20:
            raise UsageError(self.name, "It nests or repeats too much.", "Remove its aliases.")
        if isinstance(node, dict):
            return {k: self._expand(v, (*location, k), budget, value) for k, v in node.items()}
        if isinstance(node, list):
            return [self._expand(v, (*location, i), budget, value) for i, v in enumerate(node)]
        if isinstance(node, str) and (self.expands is None or location[0] in self.expands):
            return _VARIABLE.sub(lambda match: value(match, location), node)
        return node

    def _variable(self, match: re.Match[str], location: Location) -> str:
        escaped, name = match.groups()
        if escaped:
            return f"${{{name}}}"
        if name not in os.environ:
            cause = f"The environment variable {name} is not set."
            raise UsageError(self.place(location), cause, "Export it, then try again.")
        return os.environ[name]

    def _explain(self, error: ErrorDetails, model: type[BaseModel]) -> UsageError:
        location = [step for step in error["loc"] if step != "[key]"]
        place, path = self.place(location), ".".join(map(str, location))
        if error["type"] == "extra_forbidden" and error["input"] is None:
            # Don't quote the key: in braces, the part of a password after a comma parses as one.
            remedy = "Correct it, or quote the text before it if that holds a comma."
            return UsageError(place, "An unknown key here has no value.", remedy)
        if error["type"] == "extra_forbidden":
            remedy = suggest(str(location[-1]), _keys_at(model, location[:-1]))
            return UsageError(place, f"`{location[-1]}` is not a known key.", remedy)
        if error["type"] == "missing":
            return UsageError(place, f"`{path}` is missing.", "Add it.")
        remedy = _EXPECTED.get(error["type"], error["msg"].removeprefix("Value error, "))
        remedy = remedy.replace("Input should be", "It should be").rstrip(".")
        cause = f"`{path}` is not valid." if path else "The file is not valid."
        return UsageError(place, cause, remedy if remedy.endswith("?") else f"{remedy}.")


def as_text(text: str) -> str:
    """Escape `${NAME}`, so that the text is read back without variable expansion."""
    return re.sub(r"\$\{[A-Za-z_][A-Za-z0-9_]*\}", r"$\g<0>", text)


@lru_cache(maxsize=8192)
def _parsed(text: str) -> Any:
    """Parsing is most of loading a project, and an edit changes one file of many."""
    (yaml := YAML()).Constructor = _AsWritten
    yaml.max_depth = 50
    return yaml.load(text)


def _syntax_error(name: str, error: MarkedYAMLError) -> UsageError:
    mark = error.problem_mark or error.context_mark
    place = f"{name}:{mark.line + 1}" if mark else name
    if isinstance(error, DuplicateKeyError):
        # The library's own text would quote both values, and one may be a password.
        return UsageError(place, "This key is given twice.", "Remove one.")
    # What the library quotes may be a password that starts with `*` or `!`.
    problem = _QUOTED.sub("", error.problem or "").strip()
    remedy = "Indent with spaces, close each bracket, and quote text that holds punctuation."
    return UsageError(place, f"This is not valid YAML ({problem}).", remedy)


def _keys_at(model: type[BaseModel], location: Location) -> list[str]:
    for step in location:
        if field := model.model_fields.get(str(step)):
            model = next(_models_in(field.annotation), model)
    return [field.alias or name for name, field in model.model_fields.items()]


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
