"""Everything that a user's program can name, a line for each. Run it to print today's."""

import inspect
import sys

import typer

import coexist_platform
from coexist_platform.cli.main import app
from coexist_platform.monitoring.checks.catalog import CHECKS
from coexist_platform.project.settings import Settings
from coexist_platform.project.table_spec import TableSpec


def interface():
    return sorted(
        {
            *_python(),
            *_commands("coexist", typer.main.get_command(app)),
            *_keys("resources", Settings.model_json_schema()),
            *_keys("table", TableSpec.model_json_schema()),
            *(f"check {name}" for name in CHECKS),
        }
    )


def _python():
    for name in coexist_platform.__all__:
        public = getattr(coexist_platform, name)
        yield " < ".join([name, *(b.__name__ for b in public.__bases__ if b in _ours())])
        for member, value in vars(public).items():
            is_made_by_users = (name, member) in (("Register", "__init__"),)
            if is_made_by_users or not member.startswith(("_", "model_", "teardown_")):
                yield f"{name}.{member}"
                if inspect.isfunction(value):
                    yield from _parameters(f"{name}.{member}", value)


def _ours():
    return [getattr(coexist_platform, name) for name in coexist_platform.__all__]


def _parameters(name, function):
    for number, one in enumerate(list(inspect.signature(function).parameters.values())[1:]):
        place = "by name" if one.kind is one.KEYWORD_ONLY else number + 1
        default = "" if one.default is one.empty else f"={one.default!r}"
        yield f"{name}({one.name}{default}) {place}"


def _commands(name, command):
    yield name
    for number, parameter in enumerate(
        p for p in command.params if p.param_type_name == "argument"
    ):
        yield f"{name} argument {number + 1}{' required' * parameter.required}"
    for option in (p for p in command.params if p.param_type_name == "option"):
        yield from (f"{name} {flag}{' required' * option.required}" for flag in option.opts)
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", inner)


def _keys(path, node, definitions=None):
    definitions = definitions or node["$defs"]
    if "$ref" in node:
        yield from _keys(path, definitions[node["$ref"].rpartition("/")[2]], definitions)
    for key, inner in node.get("properties", {}).items():
        yield f"{path}.{key}"
        yield from _keys(f"{path}.{key}", inner, definitions)
    for inner in (*node.get("anyOf", ()), node.get("items"), node.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from _keys(path, inner, definitions)


if __name__ == "__main__":
    sys.stdout.write("".join(f"{line}\n" for line in interface()))
