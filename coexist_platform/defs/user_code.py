"""The user's own Dagster definitions, from the Python files in assets/ and resources/."""

import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import dagster as dg

_RESOURCES = (dg.ConfigurableResource, dg.ResourceDefinition, dg.ConfigurableIOManagerFactory)
_KINDS: dict[str, tuple[type, ...]] = {
    "asset_checks": (dg.AssetChecksDefinition,),
    "assets": (dg.AssetsDefinition, dg.AssetSpec),
    "sensors": (dg.SensorDefinition,),
    "schedules": (dg.ScheduleDefinition,),
    "jobs": (dg.JobDefinition, type(dg.define_asset_job("example"))),
}


def user_definitions(root: Path) -> dg.Definitions:
    """Every definition at a module's top level. A resource's key is its variable's name."""
    found: dict[str, dict[int, Any]] = {kind: {} for kind in (*_KINDS, "bundles")}
    resources = {}
    for module in _modules(root):
        for name, value in vars(module).items():
            if isinstance(value, _RESOURCES):
                resources[name] = value
            for item in value if isinstance(value, list | tuple) else [value]:
                if kind := _kind(item):
                    # By identity, since one module may import another's definitions.
                    found[kind][id(item)] = item
    bundles = found.pop("bundles").values()
    loose: dict[str, Any] = {kind: list(items.values()) for kind, items in found.items()}
    return dg.Definitions.merge(dg.Definitions(**loose, resources=resources), *bundles)


def _kind(value: object) -> str | None:
    if isinstance(value, dg.Definitions):
        return "bundles"
    return next((kind for kind, types in _KINDS.items() if isinstance(value, types)), None)


def _modules(root: Path) -> Iterator[ModuleType]:
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    for folder in ("resources", "assets"):
        for path in sorted((root / folder).rglob("*.py")):
            parts = path.relative_to(root).with_suffix("").parts
            if not any("." in part for part in parts):
                yield import_module(".".join(parts).removesuffix(".__init__"))
