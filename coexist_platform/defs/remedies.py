"""Rewords a remedy for Dagster, where an operation is a job to launch and not a command."""

import re
from itertools import pairwise

JOBS = {
    "acknowledge": "acknowledge_table",
    "check": "check_tables",
    "clean": "clean_tables",
    "compact": "compact_tables",
    "conflicts resolve": "resolve_conflicts",
    "consumers reset": "reset_consumer",
    "dead-letters replay": "replay_table",
    "erasures finish": "finish_erasures",
    "erasures verify": "verify_erasures",
    "ingest": "ingest_tables",
    "pause": "pause_table",
    "publish": "publish_tables",
    "rebuild": "rebuild_table",
    "reconcile": "reconcile_tables",
    "resnapshot": "resnapshot_table",
    "resume": "resume_table",
    "retire": "retire_source",
    "write-back": "redeliver_table",
    "resume --accept": "accept_table",
    "write-back --catch-up": "catchup_table",
}
"""The other commands sign with a person's key, or show row values, so they stay in a terminal."""
OPTIONS = (
    "all",
    "by",
    "force",
    "frozen",
    "now",
    "process",
    "reapply",
    "reason",
    "repair",
    "source",
    "timeout",
)
"""The flags that the jobs have as configuration."""
_PLACES = {
    "erasures": "the asset `register/erasures`",
    "processes": "the asset `register/migration`",
    "status": "the check `flowing`",
}
_COMMAND = re.compile(
    r"(?P<start>^|(?<=[.:] ))?(?P<verb>\b[Rr]un )?`coexist (?P<words>[^`\s][^`]*)`"
)
_CODE_OR_FLAG = re.compile(rf"`[^`]*`|(?<![\w-])--({'|'.join(OPTIONS)})\b(?!-)(?: [A-Z]{{2,}}\b)?")


def for_the_ui(message: str) -> str:
    message = _COMMAND.sub(_reworded, message)
    return _CODE_OR_FLAG.sub(lambda found: f"`{found[1]}`" if found[1] else found[0], message)


def _reworded(found: re.Match[str]) -> str:
    if place := _PLACES.get(found["words"]):
        told = place
    elif job := _job(found["words"].replace("erasures reapply", "erasures finish --reapply")):
        told = f"launch {job}" if found["verb"] else job
    else:
        return found[0]
    starts_a_sentence = found["verb"] == "Run " or (
        found["start"] is not None and not found["verb"]
    )
    return told[0].upper() + told[1:] if starts_a_sentence else told


def _job(command: str) -> str | None:
    words = command.split()
    for name in sorted(JOBS, key=len, reverse=True):
        if name.split()[0] == words[0] and set(name.split()) <= set(words):
            rest = [word for word in words if word not in name.split()]
            is_for_all = name == "ingest" and not any(word.startswith("--") for word in rest)
            return _with_configuration(f"the job `{JOBS[name]}`", [] if is_for_all else rest)
    return None


def _with_configuration(job: str, words: list[str]) -> str | None:
    options, names = [], []
    for before, word in pairwise(["", *words]):
        if word.startswith("--"):
            if word[2:] not in OPTIONS:
                return None
            options.append(word[2:])
        elif before in ("--process", "--source"):
            options[-1] += f": {word}"
        else:
            names.append("each" if word == "TABLE" else word)
    job += f" for {' and '.join(names)}" if names else ""
    return job + (f" with {' and '.join(f'`{option}`' for option in options)}" if options else "")
