import polars as pl
import pytest

from notescore_core.demo.writer import write_demo_exam
from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.reader import read_exam
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.model.token_table import tokenize_notes
from notescore_core.model.tokens import NoteTokenizer, token_labels
from notescore_core.scoring.decoding import SCORES, decode
from notescore_core.scoring.live.grader import LiveGrader
from notescore_core.scoring.second_opinion import Habits, with_second_opinion


@pytest.fixture(scope="module")
def school(tmp_path_factory, tiny_bert):
    """A grader that knows half of the marks, the other notes, and their marks."""
    write_demo_exam(folder := tmp_path_factory.mktemp("exam"), labelled=60, unlabelled=0)
    exam = read_exam(folder)
    notes = tokenize_notes(NoteTokenizer.from_encoder(tiny_bert), exam.notes)
    known = pl.col("note_key").is_in([note.key for note in notes[:30]])
    grader = LiveGrader(Exam(exam.rubric, exam.notes, exam.labels.filter(known)))
    return grader, Habits.of(notes[:30], exam.labels), notes[30:], exam.labels.filter(~known)


def teacher(notes, truth, chance):
    """Scores by `chance(pair, token, marked)`."""
    notes, rows = {note.key: note for note in notes}, []
    for pair, (key, item, spans) in enumerate(truth.select(*PAIR, "spans").rows()):
        for token, marked in enumerate(token_labels(notes[key].offsets, spans)):
            rows.append((key, item, token, *notes[key].offsets[token], chance(pair, token, marked)))
    return pl.DataFrame(rows, SCORES, orient="row").filter((pl.col("probability") > 0) | (pl.col("token") == 0))


def figures(scores, truth):
    return summarize(pair_counts(decode(scores, 0.5), truth))


def test_the_grader_recovers_faint_finds_and_drops_stray_ones(school):
    grader, habits, notes, truth = school
    unsure = teacher(
        notes, truth, lambda pair, token, marked: (0.9, 0.2)[pair % 2] if marked else 0.7 * (token == pair % 90)
    )
    corrected = with_second_opinion(unsure, notes, grader, habits)
    before, after = figures(unsure, truth), figures(corrected, truth)
    assert after["char_f1"] > before["char_f1"] + 0.15
    assert after["kappa"] > before["kappa"] + 0.3
    assert corrected.n_unique(PAIR) == truth.height, "a pair without a row would be unknown, not absent"


def test_a_sure_teacher_is_left_nearly_alone(school):
    grader, habits, notes, truth = school
    sure = teacher(notes, truth, lambda pair, token, marked: float(marked))
    assert figures(with_second_opinion(sure, notes, grader, habits), truth)["char_f1"] > 0.9


def test_spans_are_as_long_as_facultys(school):
    grader, habits, notes, truth = school
    sure = teacher(notes, truth, lambda pair, token, marked: (0.9 - token / 5000) * marked)
    terse = with_second_opinion(sure, notes, grader, habits._replace(tokens=habits.tokens / 2))
    assert figures(terse, truth)["char_recall"] < 0.75


def test_a_teacher_that_finds_nothing_gives_labels_all_the_same(school):
    grader, habits, notes, truth = school
    absent = truth.filter(~pl.col("found"), note_key=notes[0].key)[:1]
    labels = with_second_opinion(teacher(notes, absent, lambda *_: 0.0), notes, grader, habits)
    assert labels["probability"].to_list() == [pytest.approx(0, abs=0.02)]
