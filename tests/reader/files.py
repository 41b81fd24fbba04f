"""Small exams on disk, and what was read from them."""

import csv
import os

import pytest
import xlsxwriter

from notescore_core.errors import InputError
from notescore_core.exam.reader import read_exam

FIRST = '20yoF with chest pain,\r\nfeels sick. "Worst ever" 5\'10"\r\nno fever '
SECOND = "Café worker 🙂; pain in the left chest"
RUBRIC = [
    ["feature_num", "case_num", "feature_text", "points"],
    ["000", "0", "Chest-pain", "1.5"],
    ["001", "0", "Female", "1"],
    ["002", "0", "Nausea-OR-vomiting", "2"],
    ["100", "1", "Female", "1"],
]
NOTES = [["pn_num", "case_num", "pn_history"], ["16", "0", FIRST], ["17", "0", SECOND], ["18", "1", "woman"]]


def write_csv(path, rows, encoding="utf-8", **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def write_workbook(path, sheets, hidden=()):
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False, "strings_to_urls": False}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
            if name in hidden:
                sheet.hide()
    return path


def write_exam(folder, rubric=RUBRIC, notes=NOTES, labels=None):
    for name, rows in (("features", rubric), ("patient_notes", notes), ("train", labels)):
        if rows is not None:
            write_csv(folder / f"{name}.csv", rows)
    return folder


def aged(path):
    os.utime(path, (1e9, 1e9))
    return path


def refusal(folder):
    with pytest.raises(InputError) as caught:
        read_exam(folder)
    return str(caught.value)


def paste(folder, message):
    """Adds the lines that a message ends with to the end of exam.toml, as they are."""
    with (folder / "exam.toml").open("a", encoding="utf-8") as file:
        file.write("\n" + message.rpartition("exam's folder:\n")[2])
    return folder


def remedied(folder, cause):
    """The exam, read after it was refused for `cause` and the message's lines were pasted."""
    message = refusal(folder)
    assert cause in message
    return read_exam(paste(folder, message))


def labels_of(exam):
    """(pn_num, feature_num) -> spans: [] where absent, None where found with no place."""
    table = exam.labels.join(exam.notes, on="note_key").join(exam.rubric, on="feature_key")
    assert all(row["found"] == (row["spans"] != []) for row in table.to_dicts())
    return {(row["pn_num"], row["feature_num"]): row["spans"] for row in table.to_dicts()}


def span(text, phrase):
    return [text.index(phrase), text.index(phrase) + len(phrase)]
