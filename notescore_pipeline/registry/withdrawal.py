"""Takes withdrawn notes out of old versions' reports, which outlive the outputs that they were copied from."""

import re

from notescore_core.exam.exam import Exam
from notescore_core.exam.home import Home
from notescore_core.files import replacing
from notescore_core.lineage.bookkeeping import lists_withdrawn

QUOTES = re.compile(r'(?:^<div class="error">.*?<div class="note">.*?</div>\s*</div>\s*)+', re.M | re.S)
IN_THEIR_PLACE = '<p class="muted">Examples were removed, since a note has been withdrawn or corrected.</p>\n'


def unquote_withdrawn(home: Home, exam: Exam) -> None:
    """A report loses all its quotes, because another note may be a copy of the withdrawn one."""
    for report in home.root.glob("mlflow/versions/[!.]*/report.html"):
        page = report.read_text(encoding="utf-8")
        if QUOTES.search(page) and lists_withdrawn(report.with_name("out_of_fold.parquet"), exam):
            with replacing(report) as partial:
                partial.write_text(QUOTES.sub(IN_THEIR_PLACE, page), encoding="utf-8")
