"""Errors a user can act on. Their text never holds a row value or a secret."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import StrEnum


class CoexistError(Exception):
    """An operation failed. Says where, why and what to do."""

    def __init__(self, place: str, cause: str, remedy: str) -> None:
        super().__init__(place, cause, remedy)
        self.place = place
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.place}: {self.cause} {self.remedy}"


class UsageError(CoexistError):
    """A wrong call or a wrong file."""


class Outage(CoexistError):
    """Something outside is unreachable or refuses us. Waiting may cure it."""


class Reapproved(CoexistError):
    """A table has been approved anew since its file was read. Nothing was committed."""


class HistoryUnavailable(CoexistError):
    """A time or a cursor lies outside what the table still knows of its past."""


class TableDamaged(CoexistError):
    """The files in storage are not those that the table's commits name."""

    def __init__(self, place: str, cause: str, remedy: str = "") -> None:
        usual = (
            "Restore the table's folders in register/ and journal/ from one backup. Without one, "
            "move both away and run `coexist resnapshot`."
        )
        super().__init__(place, cause, remedy or usual)


class StopReason(StrEnum):
    BAD_RECORDS = "bad_records"
    EXPIRED_JOURNAL = "expired_journal"
    LAYOUT = "layout"
    LOST_ERASURES = "lost_erasures"
    LOST_OFFSETS = "lost_offsets"
    MASS_DELETE = "mass_delete"
    NEW_TOPIC = "new_topic"
    RESTORED_DATABASE = "restored_database"
    SCHEMA = "schema"
    TRUNCATE = "truncate"
    UNKNOWN_ROWS = "unknown_rows"
    WRONG_KEY = "wrong_key"


class TableStopped(CoexistError):
    """Going on would lose or corrupt data, so a person has to decide."""

    def __init__(self, reason: StopReason, place: str, cause: str, remedy: str) -> None:
        super().__init__(place, cause, remedy)
        self.reason = reason


def accept_command(table: str) -> str:
    return f"`coexist resume {table} --accept`"


class BadRecord(Exception):
    """One record cannot be read exactly. It is dead-lettered, and the table goes on."""


def later_release(place: object, what: str, format_: object) -> UsageError:
    cause = f"A later release wrote {what} (format {format_})."
    return UsageError(str(place), cause, "Upgrade coexist-platform.")


def unreadable(place: object, error: OSError) -> UsageError:
    return UsageError(str(place), f"{error.strerror}.", "Give a readable file.")


def suggest(name: str, known: Iterable[str]) -> str:
    """A remedy for a name that matches nothing."""
    choices = sorted(known)
    nearest = get_close_matches(name, choices, n=1)
    if nearest:
        return f"Did you mean `{nearest[0]}`?"
    return f"Choose from: {', '.join(choices)}." if choices else "There are none yet."


def describe(error: BaseException) -> str:
    """Text that is safe to log: other libraries' messages may quote the rows they choked on."""
    if isinstance(error, CoexistError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'storage'}: {error.strerror}. Check its space and permissions."
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    place = f" at {frame.tb_frame.f_code.co_filename}:{frame.tb_lineno}" if frame else ""
    return f"Unexpected {type(error).__name__}{place}. Please report it."
