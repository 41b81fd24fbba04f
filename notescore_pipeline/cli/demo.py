import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from notescore_pipeline.cli.options import SetOption
from notescore_pipeline.cli.review import review
from notescore_pipeline.cli.run import run
from notescore_pipeline.cli.score import score
from notescore_pipeline.console import console


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write the exam.")] = Path("demo"),
    changes: SetOption = None,
) -> None:
    """Write a synthetic exam, run the whole lineage on it and score its notes. In a terminal, then open a sitting."""
    from notescore_core.demo.writer import write_demo_exam

    unmarked = folder / "unmarked"
    write_demo_exam(folder)
    write_demo_exam(unmarked, labelled=0, unlabelled=300)
    home = folder / "notescore"  # never NOTESCORE_HOME, which may belong to a real exam
    run(folder, "demo", changes, home=home)
    score(folder, out=folder / "scores", home=home)
    console.print(
        f"\nCheck the unsure decisions: notescore review {folder} {folder / 'scores'}"
        f"\nSee the lineage and its runs: notescore ui {folder}"
        f"\nGrade the same notes from no marks: notescore review {unmarked}"
    )
    if sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty() and "CI" not in os.environ:
        review(unmarked, home=unmarked / "notescore")
