"""Draws the manual's plot: a group of bars for each measure, each group to its own scale."""

from contextlib import suppress

from benchmarks.three_numbers.targets import OURS

_WIDTH, _LEFT, _LONGEST, _LINE = 640, 110, 430, 20
_PANELS = (
    ("Age, median, 1 million rows", "small", "age", lambda age: age["median"], "s"),
    ("Age, median, 10 million rows", "large", "age", lambda age: age["median"], "s"),
    ("Written a day, 10 million rows", "large", "day", lambda day: day["bytes"] / 1e9, "GB"),
    ("First load of 1 million rows", "small", "load_seconds", float, "s"),
    ("Backlog of 500,000 changes", "small", "backlog_seconds", float, "s"),
)


def plot(trials):
    parts, y = [], 0
    for title, trial, measure, value_of, unit in _PANELS:
        with suppress(KeyError):
            values = {name: value_of(found) for name, found in trials[trial][measure].items()}
            y += 1.6 * _LINE
            parts.append(f'<text x="10" y="{y:g}" font-weight="bold">{title}</text>')
            for name in sorted(values, key=lambda name: not name.startswith(OURS)):
                y += _LINE
                parts.append(_bar(name, values[name], max(values.values()), unit, y))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + _LINE:g}" '
        'font-family="sans-serif" font-size="13">\n<rect width="100%" height="100%" fill="#fff"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def _bar(name, value, largest, unit, y):
    length = max(1, round(_LONGEST * value / largest))
    colour = "#1f5fbf" if name.startswith(OURS) else "#9aa3ad"
    return (
        f'<text x="10" y="{y:g}">{name}</text>'
        f'<rect x="{_LEFT}" y="{y - 12:g}" width="{length}" height="14" fill="{colour}"/>'
        f'<text x="{_LEFT + length + 6}" y="{y:g}">{value:.3g} {unit}</text>'
    )
