"""Takes withdrawn notes out of old versions' reports, which outlive the outputs that they were copied from."""

import re

from notescore_core.exam.exam import Exam
from notescore_core.exam.home import Home
from notescore_core.files import replacing
from notescore_core.lineage.bookkeeping import lists_withdrawn

QUOTE = re.compile(r'^<div class="error">.*?<div class="note">.*?</div>\s*</div>\s*', re.M | re.S)
IN_ITS_PLACE = '<p class="muted">Examples were removed, since a note has been withdrawn or corrected.</p>\n'


def unquote_withdrawn(home: Home, exam: Exam) -> None:
    """A report loses all its quotes, because another note may be a copy of the withdrawn one."""
    for table in home.root.glob("mlflow/versions/[!.]*/out_of_fold.parquet"):
        report = table.with_name("report.html")
        page = report.read_text(encoding="utf-8")
        if QUOTE.search(page) and lists_withdrawn(table, exam):
            with replacing(report) as partial:
                partial.write_text(re.sub(f"(?:{QUOTE.pattern})+", IN_ITS_PLACE, page, flags=QUOTE.flags), "utf-8")
