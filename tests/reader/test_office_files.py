"""Workbooks, Word documents and PDFs."""

import io

import docx
import openpyxl
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DecodedStreamObject, DictionaryObject, NameObject, TextStringObject

from notescore_core.exam.reader import read_exam
from tests.reader.files import NOTES, aged, refusal, write_exam, write_text

RUBRIC = [["Case", "Item"], [0, "Cough"], [1, "Rash"]]
TYPED = "Dry cough since Monday, worse at night, with no fever"


def workbook(path, rows, merged=(), **cells):
    """Unlike a spreadsheet, openpyxl stores no value with a formula."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for name, value in cells.items():
        book.active[name] = value
    for area in merged:
        book.active.merge_cells(area)
    path.parent.mkdir(exist_ok=True)
    book.save(path)
    return aged(path)


@pytest.mark.parametrize("cell", ["XFD1048576", "Z1048576", "A1048576", "XFD2"])
def test_a_stray_cell_far_from_the_table_is_refused_before_the_sheet_is_loaded(tmp_path, cell):
    late = workbook(write_exam(tmp_path, RUBRIC) / "incoming" / "late.xlsx", NOTES, **{cell: " "})
    exam = read_exam(tmp_path)
    assert exam.left_out[0].file == str(late) and "delete the stray rows and columns" in exam.warnings[0]


def test_merged_cells_apply_to_each_of_their_rows(tmp_path):
    rows = [[], [None, "Student", "Case", "Note"], [None, "s1", 0, "cough"], [None, None, 1, "rash"]]
    workbook(write_exam(tmp_path, RUBRIC, None) / "notes.xlsx", rows, ["B3:B4"])
    assert read_exam(tmp_path).notes["pn_num"].to_list() == ["s1_0", "s1_1"]


@pytest.mark.parametrize(("table", "cell"), [("notes", "B2"), ("notes", "D2"), ("rubric", "D2"), ("labels", "D2")])
def test_a_formula_without_its_value_is_not_a_blank(tmp_path, table, cell):
    tables = {
        "rubric": [[None, "Case", "Item", "Points"], [None, 0, "Cough", 2], [None, None, "Total", "=SUM(D2)"]],
        "notes": [[None, "Student", "Case", "Note"], [None, "s1", 0, "cough"]],
        "labels": [[None, "Student", "Item", "Found"], [None, "s1", "Cough", "no"]],
    }
    for name, rows in tables.items():
        workbook(tmp_path / f"{name}.xlsx", rows)
    assert read_exam(tmp_path).labels.height == 1
    workbook(tmp_path / f"{table}.xlsx", tables[table], **{cell: "=A1"})
    assert f"{table}.xlsx, sheet 'Sheet', row 2: a cell is a spreadsheet error, or a formula" in refusal(tmp_path)


@pytest.fixture
def case(tmp_path):
    folder = write_exam(tmp_path, RUBRIC, None) / "notes" / "0"
    write_text(folder / "._s1.docx", "a Mac's attributes")
    return folder


def picture(form):
    content = io.BytesIO()
    Image.new("L", (8, 8)).save(content, form)
    return content


def pdf_of(text):
    def named(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer, content = PdfWriter(), DecodedStreamObject()
    content.set_data(f"BT /F 12 Tf 10 50 Td ({text}) Tj ET".encode())
    page = writer.add_blank_page(400, 100)
    page.replace_contents(content)
    page[NameObject("/Resources")] = named(
        Font=named(F=named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Courier")))
    )
    return writer


def test_word_documents_and_pdfs_are_read_as_they_show(tmp_path, case):
    document = docx.Document()
    paragraph = document.add_paragraph("no\n")
    for change in (
        "<w:ins {}><w:r><w:t>fever</w:t></w:r></w:ins>",
        "<w:del {}><w:r><w:delText>rash</w:delText></w:r></w:del>",
    ):
        paragraph._p.append(parse_xml(change.format(nsdecls("w"))))
    document.add_table(1, 1).cell(0, 0).text = "Plan: rest"
    document.save(case / "s1.docx")
    pdf_of(TYPED).write(case / "s2.PDF")
    assert read_exam(tmp_path).notes.select("student", "pn_history").rows() == [
        ("s1", "no\nfever\nPlan: rest"),
        ("s2", TYPED),
    ]


def test_scans_and_damaged_files_are_refused_by_name(tmp_path, case):
    document, partly = docx.Document(), pdf_of(TYPED)
    document.add_picture(picture("PNG"))
    document.save(case / "photo.docx")
    (case / "scan.pdf").write_bytes(picture("PDF").getvalue())
    partly.append(picture("PDF"))
    partly.write(case / "partly.pdf")
    write_text(case / "cut.pdf", "%PDF-1.4")
    message = refusal(tmp_path)
    assert all(f"{name}: it is a scan" in message for name in ("photo.docx", "scan.pdf", "partly.pdf"))
    assert "cut.pdf: not a .pdf file that can be read" in message


def test_what_was_typed_into_a_pdf_form_is_read(tmp_path, case):
    form, entries = (
        pdf_of("History:"),
        {"/FT": NameObject("/Tx"), "/T": TextStringObject("hx"), "/V": TextStringObject(TYPED)},
    )
    field = DictionaryObject({NameObject(key): value for key, value in entries.items()})
    fields = ArrayObject([form._add_object(field)])
    form.root_object[NameObject("/AcroForm")] = DictionaryObject({NameObject("/Fields"): fields})
    form.write(case / "s1.pdf")
    assert read_exam(tmp_path).notes["pn_history"].item() == f"History:\n{TYPED}"
