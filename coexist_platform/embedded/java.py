"""Finds a Java that Spark and Kafka both run on."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from coexist_platform.core.errors import CoexistError
from coexist_platform.project.permissions import private_folder

_VERSIONS = ("17", "21")
_REMEDY = (
    "Install Java 17 or 21 (Debian and Ubuntu: `apt install openjdk-17-jre-headless`; "
    "macOS: `brew install openjdk@21`), or point JAVA_HOME at one."
)


WITHOUT_MESSAGES = (
    r"%d %p %c%n%replace{%ex}{(?m)^(?!\tat )((?:Caused by: )?[\w.$]+(?=:|$))?.*$}{$1}"
)
"""A log4j pattern with the logger, exception names and frames, as messages can quote a row."""


@dataclass(frozen=True)
class Java:
    home: Path
    version: str

    def command(self, heap: str, *arguments: str) -> list[str]:
        """The command line for a small server, tuned for fast startup rather than throughput."""
        flags = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", f"-Xmx{heap}"]
        return [str(self.home / "bin" / "java"), *flags, *arguments]


def utf8_environment() -> dict[str, str]:
    """In the C locale, or one that is not installed, Java cannot name a path beyond ASCII."""
    return {**os.environ, "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"}


def find_java() -> Java:
    home = os.environ.get("JAVA_HOME")
    program = shutil.which(str(Path(home, "bin", "java")) if home else "java")
    if not program:
        cause = f"JAVA_HOME is {home}, which has no Java." if home else "It is not installed."
        raise CoexistError("Java", cause, _REMEDY)
    return _inspect(program)


@cache
def _inspect(program: str) -> Java:
    command = [program, "-XshowSettings:properties", "-version"]
    done = subprocess.run(command, capture_output=True, env=utf8_environment(), check=False)
    output = os.fsdecode(done.stderr)
    version = re.search(r'version "(?:1\.)?(\d+)', output)
    home = re.search(r"java\.home = (.+)", output)
    if not version or not home or version[1] not in _VERSIONS:
        cause = f"{program} is Java {version[1]}." if version else f"{program} does not run."
        raise CoexistError("Java", cause, _REMEDY)
    return Java(Path(home[1]), version[1])


def write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    """Java reads these files as Latin-1, so everything else is written as an escape."""
    private_folder(path.parent)  # Some hold a password.
    lines = (f"{name}={_escape(str(value))}\n" for name, value in properties.items())
    path.write_text("".join(lines), encoding="ascii")
    return path


def write_log_settings(
    folder: Path, level: str = "warn", pattern: str = "%d %p %c{1}: %m%n"
) -> Path:
    settings = {
        "rootLogger.level": level,
        "rootLogger.appenderRef.out.ref": "out",
        "appender.out.type": "Console",
        "appender.out.name": "out",
        "appender.out.layout.type": "PatternLayout",
        "appender.out.layout.pattern": pattern,
        "appender.out.layout.alwaysWriteExceptions": str("%ex" not in pattern).lower(),
    }
    return write_properties(folder / "log4j2.properties", settings)


def _escape(text: str) -> str:
    digits = text.encode("utf-16-be").hex()
    units = (int(digits[start : start + 4], 16) for start in range(0, len(digits), 4))
    return "".join(chr(u) if 32 <= u < 127 and chr(u) != "\\" else f"\\u{u:04x}" for u in units)
