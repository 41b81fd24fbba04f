"""Makes one note of what a student wrote on a case: joins its sections, and picks among attempts."""

from collections import defaultdict
from collections.abc import Iterable

from notescore_core.exam.identity import canonical_id
from notescore_core.exam.line_ends import ended
from notescore_core.exam.reading.intake import Note
from notescore_core.exam.reading.names import student_key
from notescore_core.exam.reading.problems import Problems, shown, to_paste

BETWEEN_SECTIONS = "\n\n"


def joined(note: Note, parts: dict[str, str]) -> Note:
    """The note whose text is that of these sections, with one kind of line end throughout."""
    sections, start, parts = [], 0, {name: ended(text) for name, text in parts.items()}
    for name, text in parts.items():
        sections.append((name, start, start + len(text)))
        start += len(text) + len(BETWEEN_SECTIONS)
    return note._replace(text=BETWEEN_SECTIONS.join(parts.values()), sections=tuple(sections), exported=None)


def joined_rows(rows: Iterable[tuple[str, Note]], problems: Problems) -> list[Note]:
    """Notes from a row for each section. A section that other notes of the case have is empty where it has no row."""
    sections: dict[str, dict[str, str]] = defaultdict(dict)
    notes: dict[tuple[str, str, int], dict[str, Note]] = defaultdict(dict)
    for section, row in rows:
        sections[row.case][section] = ""
        first = notes[student_key(row.student or row.pn_num), row.case, row.attempt].setdefault(section, row)
        if first.text != row.text:
            what = f"the section {shown(section)} has another text at {first.where}"
            problems.error(row.where, what, "Delete one, or number the attempts in a column headed Attempt.")
    return [
        joined(next(iter(parts.values())), sections[case] | {name: row.text for name, row in parts.items()})
        for (_, case, _), parts in notes.items()
    ]


def one_attempt_each(notes: list[Note], choice: str | None, problems: Problems) -> list[Note]:
    """Attempts are in the order of their numbers, or else of their rows. A row with no text is never the choice."""
    if choice == "each":
        return notes
    sittings: dict[object, list[Note]] = defaultdict(list)
    for at, note in enumerate(notes):
        sittings[(student_key(note.student), note.case) if note.student else at].append(note)
    # Rows that never answer the same case are one sitting, sent in a case at a time. Other rows count whole.
    repeated = (attempts for attempts in sittings.values() if sum(bool(note.text.strip()) for note in attempts) > 1)
    resitting = {student_key(attempts[0].student) for attempts in repeated}
    whole_rows = {note.where for note in notes if note.text.strip() and student_key(note.student) in resitting}
    kept = []
    for attempts in sittings.values():
        written = [note for note in attempts if note.text.strip() or note.where in whole_rows] or attempts
        kept.append(counted := sorted(written, key=lambda note: note.attempt)[-1 if choice == "last" else 0])
        for note in (note for note in attempts if note is not counted):
            who = f"student {shown(note.student)}"
            same_id = canonical_id(note.pn_num).casefold() == canonical_id(counted.pn_num).casefold()
            if choice or (same_id and (note.text == counted.text or note not in written)):
                problems.leave_out(note.where, f"the note of {who} on case {shown(note.case)} is at {counted.where}")
                continue
            each = "" if same_id else ', or "each" to score them apart, as for namesakes'
            problems.error(
                note.where,
                f"{who} has another note on case {shown(note.case)}, at {counted.where}",
                "If the rows are different cases, or parts of one note, head their column Case or Section. Otherwise "
                f'say which attempt counts ("first" or "last"{each}) {to_paste("notes", {"attempt": "last"})}',
            )
    return kept
