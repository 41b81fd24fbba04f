"""Reads an exam's files as they are. Whatever can't be read for certain is an InputError with its row and remedy."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.exam import EXPORTED, NOTES, SECTION_RANGES, SECTIONS, Exam, with_rules
from notescore_core.exam.reading.columns import NOTES_TABLE, PREDICTIONS_TABLE, TEST_TABLE
from notescore_core.exam.reading.incoming import add_incoming
from notescore_core.exam.reading.intake import Intake
from notescore_core.exam.reading.labels import load_labels, location_groups, pair_frame
from notescore_core.exam.reading.layout import Layout
from notescore_core.exam.reading.names import Cases
from notescore_core.exam.reading.notes import NoteReader
from notescore_core.exam.reading.pairs import Pairs
from notescore_core.exam.reading.problems import Problems, RowError, shown
from notescore_core.exam.reading.rubric import load_rubric
from notescore_core.exam.reading.tables import TableReader
from notescore_core.exam.spans import Span, merge_spans, pair_id

Warn = Callable[[str], object]
_log: Warn = logging.getLogger(__name__).warning


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading makes many small objects and no cycles; looking for cycles among them takes a third of the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_collector_paused()
def read_exam(folder: str | Path) -> Exam:
    """The rubric, the notes with those in incoming/, and the marks if there are any."""
    layout, problems = Layout.load(Path(folder)), Problems()
    rubric = load_rubric(layout, problems)
    cases, intake = Cases(rubric["case_num"], layout["cases"]), Intake(layout["notes"].get("attempt"))
    grading, source = layout.grading(len(cases.all)), layout.require(NOTES_TABLE, problems)
    reader = NoteReader(layout, rubric, cases, problems)
    intake.add(reader.load(source, layout["notes"].get("sheet")), problems)
    left_out, of_incoming = add_incoming(intake, reader)
    notes = intake.frame(source)
    labels, ratings = load_labels(layout, Pairs(rubric, notes, cases), problems, bool(left_out))
    warnings = (*problems.warnings, *of_incoming)
    return Exam(rubric, notes, labels, warnings, grading, tuple(left_out), ratings, tuple(problems.readings))


def read_rubric(folder: str | Path, warn: Warn = _log) -> pl.DataFrame:
    problems = Problems()
    rubric = load_rubric(Layout.load(Path(folder)), problems)
    _finish(problems, warn)
    return rubric


def read_notes(
    path: str | Path, rubric: pl.DataFrame, exam_folder: str | Path | None = None, warn: Warn = _log
) -> pl.DataFrame:
    """A table of notes or a folder of documents, under the column and case names of the exam's `exam.toml`."""
    layout, problems = Layout() if exam_folder is None else Layout.load(Path(exam_folder)), Problems()
    reader = NoteReader(layout, with_rules(rubric), Cases(rubric["case_num"], layout["cases"]), problems)
    intake = Intake(layout["notes"].get("attempt"))
    intake.add(reader.load(Path(path)), problems)
    _finish(problems, warn)
    return intake.frame(path)


def notes_from_frame(frame: pl.DataFrame, rubric: pl.DataFrame) -> pl.DataFrame:
    """Checks `case_num` and `pn_history`, or a column for each of the rubric's sections, and adds `note_key`.

    Without `pn_num`, notes are numbered from 0.
    """
    if frame.schema.get(SECTIONS) == SECTION_RANGES:  # these were read before
        checked = notes_from_frame(frame.drop(SECTIONS), rubric)
        return checked.join(frame.select("pn_num", SECTIONS).unique("pn_num"), on="pn_num", maintain_order="left")
    frame = frame.drop("note_key", EXPORTED, strict=False)
    if "pn_num" not in frame.columns:
        frame = frame.with_row_index("pn_num")
    problems, intake = Problems(), Intake("each")
    reader = NoteReader(Layout(), with_rules(rubric), Cases(rubric["case_num"], {}), problems)
    intake.add(reader.of_frame(frame), problems)
    return pl.DataFrame(schema=NOTES) if frame.is_empty() else intake.frame("notes")


@_collector_paused()
def read_predictions(path: str | Path, exam: Exam) -> pl.DataFrame:
    """Any system's `id,location` file. Here a blank location means absent."""
    problems, cases = Problems(), Cases(exam.rubric["case_num"], {})
    pairs = Pairs(exam.rubric, exam.notes, cases)
    predicted: dict[tuple[str, str], list[Span] | None] = {}
    for table in TableReader(PREDICTIONS_TABLE, problems, cases=cases).read(Path(path)):
        for (row, location), ids in zip(table.records("location"), pairs.cells(table), strict=True):
            with problems.at(table.where(row)):
                note, feature = pairs.find(*ids)
                spans = merge_spans(piece for group in location_groups(location) for piece in group) if location else []
                if spans and spans[-1][1] > len(note.text):
                    what = f"the offset {spans[-1][1]} is past the end of note {shown(note.pn_num)}"
                    raise RowError(
                        f"{what}, at {len(note.text)}", "Predict on the notes exactly as the exam holds them."
                    )
                if predicted.setdefault((note.key, feature.key), spans) != spans:
                    what = f"{shown(pair_id(note.pn_num, feature.feature_num))} is predicted twice"
                    raise RowError(what, "Give each id one row, with ; between its spans.")
    _finish(problems, _log)
    if not predicted:
        raise InputError(f"{path}: holds no predictions. Write a row for each pair under the header id,location.")
    return pair_frame(predicted.items()).with_columns(confidence=pl.lit(None, pl.Float64))


def read_test_pairs(folder: str | Path, exam: Exam) -> pl.DataFrame | None:
    """`id, note_key, feature_key` for each row of the exam's test.csv, or None if it has none."""
    layout, problems = Layout.load(Path(folder)), Problems()
    if not (path := layout.find(TEST_TABLE, problems)):
        return None
    cases = Cases(exam.rubric["case_num"], layout["cases"])
    pairs, rows = Pairs(exam.rubric, exam.notes, cases), []
    for table in TableReader(TEST_TABLE, problems, cases=cases).read(path):
        for (row, given), ids in zip(table.records("id"), pairs.cells(table), strict=True):
            with problems.at(table.where(row)):
                note, feature = pairs.find(*ids)
                rows.append((given.strip() or pair_id(note.pn_num, feature.feature_num), note.key, feature.key))
    _finish(problems, _log)
    return pl.DataFrame(rows, schema=dict.fromkeys(("id", "note_key", "feature_key"), pl.String), orient="row")


def _finish(problems: Problems, warn: Warn) -> None:
    problems.raise_errors()
    for warning in problems.warnings:
        warn(warning)
