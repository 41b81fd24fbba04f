"""A small exam with awkward text, and a model's answers for it that the tests know by heart."""

import csv
import html
import re
from dataclasses import replace

import openpyxl
import polars as pl
from typer.testing import CliRunner

from notescore_core.exam.decisions import Mark
from notescore_core.exam.exam import SPANS
from notescore_core.exam.reader import read_exam
from notescore_core.grades.scored import ModelUsed, Scored
from notescore_core.scoring.calibration import Calibration
from notescore_core.scoring.scorer import Scorer
from notescore_pipeline.cli import app

SCRIPT = "<img src=x onerror=document.title='run'>"  # with no closing tag, or the reader would take the note for HTML
FEATURES = [("1", "A", "Chest pain", "2"), ("2", "A", "Lightheaded", "0.5"), ("3", "B", f"=Fever {SCRIPT}", "1")]
NOTES = [
    ("1", "A", "17yoM 😀 here\r\nwith chest pain,\r\nfelt like 🤢 passing out", "Ana", "@north"),
    ("2", "A", "chest pain only", "Bo", "south"),
    ("3", "B", f'=HYPERLINK("x") {SCRIPT} fever', "Ana", "@north"),
    ("4", "B", "", "Bo", "south"),
    ("5", "A", "dizzy with chest pain", "../Cy", "south"),
]
# note, feature: the words found, confidence, needs review
ANSWERS = {
    ("1", "1"): ("chest pain", 0.7, True),
    ("1", "2"): ("", 0.55, True),
    ("2", "1"): ("chest pain", 0.99, False),
    ("2", "2"): ("only", 0.6, True),
    ("3", "3"): (f'=HYPERLINK("x") {SCRIPT}', 0.8, True),
    ("4", "3"): ("", 1.0, True),
    ("5", "1"): ("chest pain", 0.99, False),
    ("5", "2"): ("", 0.98, False),
}


def write_table(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])


def read_table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def worksheet(out, name):
    header, *rows = openpyxl.load_workbook(out / "grades.xlsx")[name].values
    return [dict(zip(header, row, strict=True)) for row in rows]


def text_of(page):
    """What a reader sees, with single spaces."""
    body = page.read_text(encoding="utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def write_exam(folder, notes=NOTES, features=FEATURES, labels=()):
    folder.mkdir(exist_ok=True)
    write_table(folder / "features.csv", "feature_num,case_num,feature_text,points", features)
    write_table(folder / "patient_notes.csv", "pn_num,case_num,pn_history,student,campus", notes)
    if labels:
        write_table(folder / "train.csv", "pn_num,feature_num,location", labels)
    return folder


def keys(exam, pn_num, feature_num):
    return (
        exam.notes.filter(pn_num=pn_num)["note_key"].item(),
        exam.rubric.filter(feature_num=feature_num)["feature_key"].item(),
    )


def span_of(pn_num, words):
    start = next(note[2] for note in NOTES if note[0] == pn_num).index(words)
    return start, start + len(words)


def sheet_of(folder, trained_on=(), **changes):
    exam = read_exam(folder)
    rows = [
        (*keys(exam, *pair), bool(words), [span_of(pair[0], words)] if words else [], confidence, flagged)
        for pair, (words, confidence, flagged) in ANSWERS.items()
    ]
    names = "note_key", "feature_key", "found", "spans", "confidence", "needs_review"
    answers = pl.DataFrame(rows, names, schema_overrides={"spans": SPANS}, orient="row")
    model = folder.parent / "weights"
    model.mkdir(exist_ok=True)
    (model / "model.safetensors").write_text("weights", encoding="utf-8")
    trained = exam.notes.filter(pl.col("pn_num").is_in(list(trained_on))).select("note_key")
    return replace(Scored(exam, answers, ModelUsed("7", str(model), False), "2025-01-01", trained), **changes)


def sure_model(encoder, folder, exam, found):
    """It is sure that every note holds every item, or that none holds any."""
    import torch

    from notescore_core.model.span_model import SpanModel

    span_model = SpanModel.start(encoder, "checklist", exam.features, 128)
    torch.nn.init.constant_(span_model.head.bias, 20 if found else -20)
    span_model.save(folder)
    Scorer(folder, exam.rubric, Calibration(), dict.fromkeys(exam.rubric["feature_key"], 50)).save()
    return folder


def decide(log, exam, pn_num, feature_num, words, source="review"):
    """`words` are the evidence; empty for not found, and None for found with no location."""
    note, feature = keys(exam, pn_num, feature_num)
    spans = None if words is None else [span_of(pn_num, words)] if words else []
    return log.add(note, [Mark(feature, words != "", spans)], source, "marker", "7")


def files_of(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def notescore(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
