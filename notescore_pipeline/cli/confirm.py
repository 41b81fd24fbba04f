"""`notescore confirm`"""

from notescore_pipeline.cli.options import ExamArgument, HomeOption
from notescore_pipeline.console import console


def confirm(exam: ExamArgument, home: HomeOption = None) -> None:
    """After an edit of the notes or the rubric, say that the marks are right as the files now stand."""
    from notescore_core.exam.home import Home
    from notescore_core.exam.reader import read_exam

    changes = Home.at(exam, home).memory.confirm(read_exam(exam))
    console.print("\n".join(changes) or "The marks belong to the notes and items as they read today.")
