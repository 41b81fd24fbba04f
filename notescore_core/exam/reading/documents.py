"""The text of a note that is a file of its own: plain text, a Word document or a PDF."""

import io
import logging
import re
import unicodedata
from pathlib import Path

from notescore_core.errors import InputError
from notescore_core.exam.reading.limits import MAX_PAGES
from notescore_core.exam.reading.problems import RowError
from notescore_core.exam.reading.user_files import opening, read_text, unzipped

DOCUMENTS = (".txt", ".docx", ".pdf")
_STAMP = 40  # characters that a scanner may print on a page, such as its name and the page number
_SCAN = "Ask for the typed note, as .docx, .txt or a PDF saved from the program that it was written in."


def document_text(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix not in DOCUMENTS:
        raise RowError("not a .txt, .docx or .pdf file", "Save it as one, or move it out of the folder of notes.")
    if suffix == ".txt":
        return read_text(path)
    with opening(path):
        content = io.BytesIO(path.read_bytes())
    try:
        return _word_text(path, content) if suffix == ".docx" else _pdf_text(content)
    except (RowError, InputError):
        raise
    except Exception:  # a damaged file brings errors of every class out of both libraries
        remedy = "Open it and save it again, without a password."
        raise RowError(f"not a {suffix} file that can be read", remedy) from None


def _word_text(path: Path, content: io.BytesIO) -> str:
    """What the page shows with tracked changes accepted. `Paragraph.text` would miss insertions and form fields."""
    import docx

    unzipped(path, content)
    body = docx.Document(content).element.body
    shown = "[not(ancestor::w:del or ancestor::w:moveFrom or ancestor::*[local-name() = 'Fallback'])]"
    prompt = "ancestor::w:sdt/w:sdtPr/w:showingPlcHdr"  # as in "Click here to enter text"
    lines: dict[object, str] = dict.fromkeys(body.xpath(f".//w:p{shown}"), "")
    for run in body.xpath(f".//w:p//w:r{shown}[not({prompt} or w:rPr/w:vanish)]"):
        lines[run.xpath("ancestor::w:p[1]")[0]] += run.text
    text = "\n".join(lines.values())
    if len(text.strip()) < _STAMP and body.xpath(".//w:drawing | .//w:pict"):
        raise RowError("it is a scan: it holds a picture and next to no text", _SCAN)
    return text


def _pdf_text(content: io.BytesIO) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # its remarks on a file's make-up name no file
    document = pypdf.PdfReader(content)
    if len(document.pages) > MAX_PAGES:
        remedy = f"The limit is {MAX_PAGES}. Give each note its own file."
        raise RowError(f"it has {len(document.pages):,} pages", remedy)
    pages = [page.extract_text() for page in document.pages]
    typed_in = [str(value) for value in (document.get_form_text_fields() or {}).values() if value]
    for at, (page, text) in enumerate(zip(document.pages, pages, strict=True), 1):
        if len(text.strip()) < _STAMP and not typed_in and (len(page.images) or not "".join(pages).strip()):
            raise RowError(f"it is a scan, or blank: page {at} has next to no text", _SCAN)
    ligatures = "[\ufb00-\ufb06]"
    return re.sub(ligatures, lambda found: unicodedata.normalize("NFKC", found[0]), "\n".join([*pages, *typed_in]))
