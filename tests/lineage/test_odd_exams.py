from notescore_core.config.recipe import Recipe
from notescore_core.demo.writer import write_demo_exam
from notescore_core.exam.decisions import Decisions, Mark
from notescore_core.exam.home import Home
from notescore_core.lineage.drafting import with_drafts
from notescore_core.lineage.plan import Plan
from notescore_core.lineage.snapshot import Snapshot
from notescore_core.lineage.split import TRAINED_ON
from notescore_core.parquet import read_table
from tests.lineage.helpers import notescore, plan_of, quick, read_rows, write_rows
from tests.reader.files import write_exam


def test_three_labelled_notes_with_an_empty_fold_blank_notes_and_a_case_without_notes(tmp_path, tiny_bert):
    exam = tmp_path / "exam"
    write_demo_exam(exam, labelled=3, unlabelled=3)
    notes, rubric = read_rows(exam / "patient_notes.csv"), read_rows(exam / "features.csv")
    for note, text in zip(notes[3:], ["", " \r\n", "\u200b"], strict=True):
        note |= {"pn_history": text, "case_num": "00", "student": note["pn_num"]}
    write_rows(exam / "patient_notes.csv", notes)
    write_rows(exam / "features.csv", [*rubric, {**rubric[0], "feature_num": "900", "case_num": "9"}])
    assert notescore("run", exam, "--recipe", "demo", *quick(tiny_bert, "folds=4")) == 0
    plan = plan_of(exam)
    assert plan.folds.summary["notes_per_fold"] == [1, 1, 1, 0]
    assert plan.release_model.done


def test_review_labels_alone_train_a_model_and_measure_nothing(tmp_path, tiny_bert):
    exam = tmp_path / "exam"
    write_demo_exam(exam, labelled=6, unlabelled=3)
    home = Home.open(exam)
    for (note,), labels in home.read_exam().labels.group_by("note_key"):
        marks = [Mark(*row) for row in labels.select("feature_key", "found", "spans").iter_rows()]
        Decisions(home.decisions_file).add(note, marks, "review", "a test", None)
    (exam / "train.csv").unlink()
    assert notescore("run", exam, "--recipe", "demo", *quick(tiny_bert, "head=pair", "train.epochs=1")) == 0
    plan = plan_of(exam)
    assert plan.cv_report.summary["char_f1"] is None
    assert plan.release_model.summary["labelled_notes"] == 6


def test_single_marks_without_words_train_a_model(tmp_path, tiny_bert):
    exam = tmp_path / "exam"
    write_demo_exam(exam, labelled=36, unlabelled=3)
    home = Home.open(exam)
    for (note,), labels in home.read_exam().labels.gather_every(3).group_by("note_key"):
        marks = [Mark(key, found, None if found else []) for key, found in labels["feature_key", "found"].rows()]
        home.log.add(note, marks, "blind", "a test", "live")
    (exam / "train.csv").unlink()
    assert notescore("run", exam, "--recipe", "demo", *quick(tiny_bert, "train.epochs=1", "pseudo.shard_notes=50")) == 0
    plan = plan_of(exam)
    assert plan.cv_report.summary["found_f1"] is not None and plan.cv_report.summary["leakage"]["passed"]
    assert set(read_table(plan.mlm_checkpoint / TRAINED_ON)["note_key"]) == set(plan.unlabelled["note_key"])
    marks = plan.training_labels(0)
    filled = with_drafts(plan, marks)
    assert filled.height > marks.height and filled["spans"].null_count() == 0 < marks["spans"].null_count()
    assert set(filled["note_key"]) == set(marks["note_key"])


def test_moving_an_item_to_another_section_redoes_the_pseudo_labels_and_no_fold_model(tmp_path):
    notes = [["Note ID", "Case", "History", "Plan"], *([n, 1, f"cough for {n} days", "rest"] for n in range(3))]
    marks = [{"pn_num": n, "feature_num": 1, "location": "0 5"} for n in range(2)]
    rubric = [["feature_num", "Case", "Item", "Section"], [1, 1, "Cough", "History"], [2, 1, "Fluids", "Plan"]]
    plans = []
    for section in "History", "Plan":
        write_exam(tmp_path, [*rubric, [3, 1, "Rest", section]], notes)
        write_rows(tmp_path / "train.csv", marks)
        home = Home.open(tmp_path)
        plans.append(Plan(Snapshot.take(home, home.read_exam()), Recipe()))
    before, after = plans
    assert before.fold_models == after.fold_models
    assert before.pseudo_labels(0, "s000") != after.pseudo_labels(0, "s000")
