"""Checks marked offsets against their notes, and repairs them where the repair can be proved.

A spreadsheet or a checkout that turns CRLF into LF, or the reverse, moves every offset after the first line break.
Quoted words prove which way a note was counted. Without them the evidence is that spans start and end with words.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher

from notescore_core.exam.line_ends import ended, recounted
from notescore_core.exam.reading.problems import Problems
from notescore_core.exam.reading.quotes import occurrences, on_word_edges, same_words
from notescore_core.exam.spans import Span, format_location

_SLIP = 5  # characters by which a marker's selection may miss
_ALIKE = 0.7  # similarity from which a quote is its excerpt with a slip or a typo
_ENOUGH = 5  # spans that must agree before word edges alone prove anything
_TOLERATED = 0.01  # share of quotes that may be far from their offsets
_DRIFT_BY_CHANCE = 0.05  # share of unquoted spans that may look shifted when none is
_RESTORE = (
    "The notes' line ends have probably changed. Restore the notes as they were when marked, or add an Evidence "
    "column with the marked words."
)


@dataclass
class Located:
    """One quote and its place. `check_offsets` corrects `pieces`, or empties it when the place can't be trusted."""

    where: str
    text: str  # the note's
    pieces: list[Span]
    quote: str | None

    def fits(self, pieces: list[Span]) -> bool:
        if self.quote is None:
            return all(on_word_edges(self.text, piece) for piece in pieces)
        return self.within(pieces) and same_words(self.quote, self.excerpt(pieces))

    def within(self, pieces: list[Span]) -> bool:
        return all(start >= 0 and end <= len(self.text) for start, end in pieces)

    def excerpt(self, pieces: list[Span]) -> str:
        return " ".join(self.text[start:end] for start, end in pieces)

    @property
    def breaks_before(self) -> int:
        return ended(self.text[: min(self.pieces)[0]]).count("\n")

    def shifted(self, reach: int) -> Iterator[list[Span]]:
        return ([(start + by, end + by) for start, end in self.pieces] for by in range(-reach, reach + 1))


def check_offsets(marks: list[Located], problems: Problems) -> None:
    doubtful = {mark.text for mark in marks if not mark.fits(mark.pieces)}
    if not doubtful:
        return
    tolerated = _TOLERATED * len(marks)
    marks = [mark for mark in marks if mark.quote is None or mark.text in doubtful]
    for counted, line_end in (("CRLF", "\r\n"), ("LF", "\n")):
        _undo_changed_line_ends(marks, counted, line_end, problems)
    _refuse_drift([mark for mark in marks if mark.quote is None], problems)
    lost = []
    for mark in marks:
        if mark.quote is not None and not mark.fits(mark.pieces) and not _settle_slip(mark, mark.quote, problems):
            lost.append(mark)
        elif not mark.within(mark.pieces):
            _report_past_the_end(mark, problems)
    for mark in lost:
        if not mark.within(mark.pieces):
            _report_past_the_end(mark, problems)
            continue
        (problems.warn if len(lost) <= tolerated else problems.error)(
            mark.where,
            f"the note's words at {format_location(mark.pieces)!r} are not the quote",
            "No words are learnt from such a row. Restore the notes as they were when marked, or clear the location "
            "so that the quote is looked up.",
        )
        mark.pieces = []


def _report_past_the_end(mark: Located, problems: Problems) -> None:
    problems.error(
        mark.where,
        f"the location {format_location(mark.pieces)!r} runs past the note's end, at {len(mark.text)}",
        "Correct the offsets, or restore the note as it was when marked.",
    )


def _undo_changed_line_ends(marks: list[Located], counted: str, line_end: str, problems: Problems) -> None:
    notes: dict[str, list[tuple[Located, list[Span], int]]] = defaultdict(list)  # the marks that a recount would move
    for mark in marks:
        if (pieces := recounted(mark.pieces, ended(mark.text, line_end), mark.text)) != mark.pieces:
            notes[mark.text].append((mark, pieces, mark.fits(pieces) - mark.fits(mark.pieces)))
    moved = [entry for entries in notes.values() for entry in entries]
    mostly_better = sum(gain > 0 for *_, gain in moved) > len(moved) / 2
    proved = len(moved) >= _ENOUGH and sum(mark.fits(pieces) for mark, pieces, _ in moved) >= 0.9 * len(moved)
    for entries in notes.values():
        where = entries[0][0].where
        gains = [gain for *_, gain in entries]
        quoted = sum(gain for mark, _, gain in entries if mark.quote is not None)
        if quoted > 0 or (quoted == 0 and mostly_better and proved and sum(gains) >= 0):
            for mark, pieces, gain in entries:
                if gain > 0 or mark.quote is None:  # any other quote is looked for on its own
                    mark.pieces = pieces
            problems.warn(
                where,
                f"the offsets were counted with {counted} line ends, which the note no longer has",
                "The offsets were moved to fit the notes as they are now. There is nothing to do.",
            )
        elif quoted == 0 and min(gains) >= 0 and sum(gains) >= (1 if mostly_better else 2):
            what = f"the offsets cut through words, and seem to have been counted with {counted} line ends"
            problems.error(where, what, _RESTORE)


def _refuse_drift(marks: list[Located], problems: Problems) -> None:
    """Catches notes whose line ends were mixed when they were marked, which no recount can undo."""
    drifted = [
        mark
        for mark in marks
        if not mark.fits(mark.pieces)
        and len(mark.excerpt(mark.pieces)) > 2  # a shorter one fits somewhere by chance
        and any(map(mark.fits, mark.shifted(mark.breaks_before)))
    ]
    if len(drifted) > _DRIFT_BY_CHANCE * len(marks):
        for mark in drifted:
            problems.error(mark.where, f"the location {format_location(mark.pieces)!r} cuts through words", _RESTORE)


def _settle_slip(mark: Located, quote: str, problems: Problems) -> bool:
    """Deals with a quote that is a few characters from its offsets, or nearly their words. False if it is neither."""
    written, reach = mark.pieces, _SLIP + mark.breaks_before
    near = [pieces for pieces in mark.shifted(reach) if mark.within(pieces) and mark.excerpt(pieces) == quote]
    if not near and len(written) == 1 and mark.within(written):  # only one edge may have slipped
        found = occurrences(quote, mark.text)
        near = [[span] for span in found if all(abs(a - b) <= reach for a, b in zip(span, written[0], strict=True))]
    if len(near) == 1:
        mark.pieces, outcome = near[0], "the quote's place is used"
    elif not mark.within(written) or not (near or _alike(quote, mark.excerpt(written))):
        return False
    elif not near and all(on_word_edges(mark.text, piece) for piece in written):
        outcome = "the location is used"
    else:
        mark.pieces, outcome = [], "it counts as found, with no place"
    what = f"the quote and the location {format_location(written)!r} differ a little; {outcome}"
    problems.warn(mark.where, what, "Make the two agree to silence this.")
    return True


def _alike(quote: str, excerpt: str) -> bool:
    return SequenceMatcher(None, quote.lower(), excerpt.lower()).ratio() >= _ALIKE
