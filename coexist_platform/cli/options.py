"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

HERE = Path()

ProjectFolder = Annotated[
    Path, typer.Option("--project", metavar="DIR", help="The project folder.", show_default=False)
]
AsJson = Annotated[bool, typer.Option("--json", help="Report as JSON.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")]
Port = Annotated[
    int | None,
    typer.Option(min=1, max=65_535, help="The UI's port. By default 3000, or any free one."),
]
TableName = Annotated[str, typer.Argument(metavar="TABLE")]
TableNames = Annotated[
    list[str] | None, typer.Argument(metavar="TABLE", help="By default, all of them.")
]
TablePatterns = Annotated[
    list[str] | None,
    typer.Argument(metavar="TABLE", help="Names, or patterns with * and ?. By default, all."),
]
Numbers = Annotated[list[int] | None, typer.Argument(metavar="NUMBER", min=1)]
Detail = Annotated[bool, typer.Option("--detail", help="List every table, however many.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only print the plan.")]
Now = Annotated[bool, typer.Option("--now", help="Compact and clean at once, whatever the budget.")]
By = Annotated[str, typer.Option(metavar="NAME", help="Who decides this.")]
ByOrLogin = Annotated[str, typer.Option(metavar="NAME", help="By default, your login name.")]
Reason = Annotated[
    str, typer.Option(metavar="TEXT", help="For the record, such as a case number. Name nobody.")
]
Key = Annotated[
    str,
    typer.Option(
        metavar="FILE",
        envvar="COEXIST_KEY",
        show_default=False,
        help="Your SSH key, in a project with signers.",
    ),
]
