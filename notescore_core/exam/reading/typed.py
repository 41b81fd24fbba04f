"""What a student typed, without what the form, the editor or the export put in."""

import html
import re
from collections.abc import Iterable, Sequence

from notescore_core.exam.spans import Span

_NO_ANSWER = re.compile(
    r"\W*(n/?a|no (answer|response)( given| provided| text provided)?|(not |un)answered|left blank)\W*"
    r"|'?[-–—.?\s]+|[-\s.,]*\d[\s\d.,]*",
    re.IGNORECASE,
)
_BLOCKS = "p|div|br|hr|li|ul|ol|tr|td|th|table|thead|tbody|h[1-6]|blockquote|pre|html|body"
_ATTRIBUTES = r"""(?:\s+[\w:-]+=(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+))*\s*/?"""
_BLOCK = re.compile(rf"</?(?:{_BLOCKS}){_ATTRIBUTES}>", re.IGNORECASE)
_HIDDEN = r"<!--.*?(?:-->|$)|<!doctype[^<>]*>|<(style|head|script)\b.*?(?:</\1>|$)"
_OTHER = re.compile(rf"{_HIDDEN}|</?[a-z][\w:]*{_ATTRIBUTES}>", re.IGNORECASE | re.DOTALL)
_ENTITY = re.compile(r"&(?:[a-zA-Z]{2,8}|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
_IS_HTML = re.compile(rf"</[a-z]\w*>|<(?:br|p){_ATTRIBUTES}>|&(?:nbsp|amp|lt|gt|quot|#\d+);", re.I)
# SentencePiece deletes these, which glues words together; at a note's start it also shifts every offset.
_CONTROL = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def is_no_answer(text: str) -> bool:
    """A dash, a bare number or the like, which stands where a student wrote nothing."""
    return len(text) < 40 and (not text.strip() or bool(_NO_ANSWER.fullmatch(text)))


def without_html(text: str) -> str:
    """Only well-formed tags are removed, so `onset <a week ago, BP >140` stays whole."""
    if not (("<" in text or "&" in text) and _IS_HTML.search(text)):
        return text
    lines = _OTHER.sub("", _BLOCK.sub("\n", text)).splitlines()
    decoded = (_ENTITY.sub(lambda entity: html.unescape(entity[0]), line).replace("\xa0", " ") for line in lines)
    return "\n".join(filter(None, map(str.strip, decoded)))


def spans_without_html(spans: Iterable[Sequence[int]], exported: str, text: str) -> list[Span]:
    """The same words in the plain `text`, which has the same visible characters in the same order."""
    places = [at for at, character in enumerate(text) if not character.isspace()]

    def shown_before(offset: int) -> int:
        head = re.sub(r"<[/a-zA-Z][^<>]*$|&#?\w*$", "", exported[:offset])  # a span may end inside a tag
        return min(len("".join(without_controls(without_html(f"{head}<br>")).split())), len(places))

    counts = ((shown_before(start), shown_before(end)) for start, end in spans)
    return [(places[first], places[last - 1] + 1) for first, last in counts if first < last]


def without_controls(text: str) -> str:
    """Of the same length, so that offsets hold. Word's line and page breaks become newlines."""
    return _CONTROL.sub(lambda found: "\n" if found[0] in "\x0b\x0c\x85" else " ", text)
