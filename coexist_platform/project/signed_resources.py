"""The settings in resources/ that say where data comes from and goes to. They need a signature."""

import hashlib
import json
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, SecretStr

from coexist_platform.core.errors import UsageError
from coexist_platform.io.atomic import replacing
from coexist_platform.project.alert_settings import Channel
from coexist_platform.project.approval import SettingChange, canonical
from coexist_platform.project.approval_record import Approvals
from coexist_platform.project.approvals_file import private_folder_of, read_approvals
from coexist_platform.project.settings import Settings
from coexist_platform.project.settings_files import merged_settings
from coexist_platform.project.yaml_file import YamlFile

RESOURCES = "resources/"
_COVERED = ("sources", "storage", "spark", "ledger", "dagster", "catalog", "alerts")
_REMEMBERED = ".coexist/settings/resources.signed"
_TUNING = re.compile(r"^(spark\.memory|dagster\.history)$|\.max_slot_size$")
_ADDRESS = re.compile(
    r"\.(url|bootstrap_servers|path|endpoint|host|port|to|namespace|group|max_\w+)$"
)
_PROPERTY_MAP = re.compile(r"\.(kafka\.options|connector\.settings)$|^catalog\.properties$")
_SECRET_PROPERTY = re.compile(
    r"(?i)(passw(or)?d|secret|token|credential|jaas\.config|[._-]key([._-](pem|id))?|user\.info"
    r"|authorization|oauthbearer\.config)$"
)
_PLAIN_PROPERTIES = ("database.hostname", "database.port", "database.dbname")
_PASSWORD_IN_ADDRESS = re.compile(
    r"(://[\w.%-]+:)[\w.%~!*-]+(?=@)|([;?&](?:token|password)=)[\w.%~-]+"
)


def signed_parts(settings: Settings, *, has_signers: bool) -> dict[str, Any]:
    """What the record has. It goes into git, so a value that is no address is only a digest."""
    agents = {name: grant.model_dump(mode="json") for name, grant in settings.agents.items()}
    parts = {"agents": agents} if agents else {}
    for section in _COVERED if has_signers else ():
        parts |= _parts(section, getattr(settings, section), getattr(Settings(), section))
    return parts


def changes_to_resources(
    settings: Settings, record: Approvals, *, has_signers: bool
) -> list[SettingChange]:
    old, new = record.resources, signed_parts(settings, has_signers=has_signers)
    changed = (name for name in new | old if canonical(old.get(name)) != canonical(new.get(name)))
    return [SettingChange(name, old.get(name), new.get(name)) for name in changed]


def as_signed(root: Path, files: list[YamlFile], written: Settings, record: Approvals) -> Settings:
    """The settings to run with. Until an edit is signed, the last signed files apply."""
    settings = written
    if record.signers and _is_signed(written, record):
        _remember(root, files)
    elif record.signers:
        signed = next((one for one in _earlier(root) if _is_signed(one, record)), None)
        if signed is None:
            raise waiting_resources("It differs from what was signed, so nothing runs.")
        settings = written.but(**{section: getattr(signed, section) for section in _COVERED})
    agents = Settings.model_validate({"agents": record.resources.get("agents", {})}).agents
    return settings.but(agents=agents)


def signed_channels(root: Path, channels: Mapping[str, Channel]) -> dict[str, Channel]:
    """For a project that cannot be loaded."""
    try:
        record = read_approvals(root)
    except UsageError:
        return {}
    if not record.signers:
        return dict(channels)

    def recorded(name: str) -> dict[str, Any]:
        return {n: part for n, part in record.resources.items() if n.startswith(f"alerts.{name}.")}

    return {n: one for n, one in channels.items() if _parts(f"alerts.{n}", one) == recorded(n)}


def waiting_resources(cause: str) -> UsageError:
    return UsageError(RESOURCES, cause, f"Run `coexist approve {RESOURCES}`.")


def _is_signed(settings: Settings, record: Approvals) -> bool:
    changes = changes_to_resources(settings, record, has_signers=True)
    return all(change.setting == "agents" for change in changes)


def _remember(root: Path, files: list[YamlFile]) -> None:
    path, content = root / _REMEMBERED, json.dumps({f.name: f.document for f in files}, default=str)
    with suppress(OSError):  # A reader may have no right to write.
        if not (path.exists() and path.read_text() == content):
            with replacing(path, private_folder_of(path) / uuid.uuid4().hex) as out:
                out.write(content.encode())


def _earlier(root: Path) -> Iterator[Settings]:
    with suppress(OSError, ValueError, UsageError):
        documents = json.loads((root / _REMEMBERED).read_text())
        yield merged_settings([YamlFile(name, document) for name, document in documents.items()])
    yield Settings()


def _parts(name: str, value: Any, usual: Any = None) -> dict[str, Any]:
    if value == usual or (not isinstance(value, BaseModel) and _TUNING.search(name)):
        return {}
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        inner = (
            _parts(f"{name}.{n}", getattr(value, n), f.get_default(call_default_factory=True))
            for n, f in fields
        )
        return {path: part for parts in inner for path, part in parts.items()}
    if isinstance(value, Mapping) and _PROPERTY_MAP.search(name):
        given = ((n, text) for n, text in value.items() if not _SECRET_PROPERTY.search(n))
        return {
            f"{name}.{n}": text if n in _PLAIN_PROPERTIES else _digest(text) for n, text in given
        }
    if isinstance(value, Mapping):
        return {
            path: part
            for n, one in value.items()
            for path, part in _parts(f"{name}.{n}", one).items()
        }
    if isinstance(value, SecretStr):
        # A webhook's address is its secret, and also where the alerts go.
        return (
            {name: _digest(value.get_secret_value())}
            if name.endswith(("slack", "teams", "webhook"))
            else {}
        )
    if name == "storage.access_key":
        return {}
    text = ", ".join(value) if isinstance(value, tuple) else str(value)
    return {name: text if _ADDRESS.search(name) or isinstance(value, bool) else _digest(text)}


def _digest(text: str) -> str:
    text = _PASSWORD_IN_ADDRESS.sub(r"\1\2", text)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:32]}"
