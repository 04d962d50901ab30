from dataclasses import dataclass, field

Figures = dict[str, int | float]


@dataclass(frozen=True)
class Verdict:
    passed: bool
    message: str
    figures: Figures = field(default_factory=dict)
