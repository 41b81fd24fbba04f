import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import cohen_kappa_score

from notescore_core.errors import InputError
from notescore_core.exam.exam import LABELS, Exam
from notescore_core.reports.fairness import Grouping, fairness
from tests.school.exams import notescore, write_table

ITEMS = 12
SITES = ["north", "south", "west"]


class Cohort:
    """Students of three sites, of which the west is weaker. Some students' notes are harder for the model.

    For the west, it misses a further share `bias` of what is there.
    """

    def __init__(self, seed, bias=0.0, students=120, cases=2):
        rng = np.random.default_rng(seed)
        self.sites = rng.choice(SITES, students, p=[0.5, 0.3, 0.2])
        west, shape = (self.sites == "west")[:, None, None], (students, cases, ITEMS)
        self.gold = rng.random(shape) < rng.uniform(0.4, 0.9, (students, 1, 1)) - 0.05 * west
        missed = rng.random(shape) < rng.uniform(0, 0.08, (students, 1, 1)) + bias * west
        self.predicted = np.where(self.gold, ~missed, rng.random(shape) < 0.04)
        self.pairs = [(f"{s}-{c}", f"{c}-{i}") for s, c, i in np.ndindex(shape)]
        self.notes = [(f"{s}-{c}", str(c), "x", f"S{s}", self.sites[s]) for s, c in np.ndindex(shape[:2])]
        self.items = [(f"{c}-{i}", str(c), f"Item {i}") for c, i in np.ndindex(shape[1:])]

    def by_site(self):
        notes = pl.DataFrame(self.notes, ["pn_num", "case_num", "pn_history", "student", "site"], orient="row")
        rubric = pl.DataFrame(self.items, ["feature_num", "case_num", "feature_text"], orient="row")
        notes, rubric = (
            notes.with_columns(note_key="pn_num"),
            rubric.with_columns(feature_key="feature_num", points=1.0),
        )
        counts = pl.DataFrame(self.pairs, ["note_key", "feature_key"], orient="row")
        counts = counts.with_columns(gold=self.gold.ravel(), predicted=self.predicted.ravel())
        return fairness(counts, Exam(rubric, notes, LABELS.to_frame()), Grouping(["site"]).of(notes))["subgroups"][0]

    def write(self, folder):
        write_table(folder / "features.csv", "feature_num,case_num,feature_text", self.items)
        write_table(folder / "patient_notes.csv", "pn_num,case_num,pn_history,student,Home site", self.notes)
        for name, found in ("train.csv", self.gold), ("answers.csv", self.predicted):
            rows = [(*pair, "0 1" if each else "[]") for pair, each in zip(self.pairs, found.ravel(), strict=True)]
            write_table(folder / name, "pn_num,feature_num,location", rows)
        return folder


def evaluate(folder, *options):
    return notescore("evaluate", folder, folder / "answers.csv", *options).stdout


def groups(folder, *options):
    return {
        group["group"]: group for group in json.loads(evaluate(folder, "--json", *options))["subgroups"][0]["groups"]
    }


def flagged(subgroups):
    return [group["group"] for group in subgroups["groups"] if group["flagged"]]


def test_a_planted_bias_is_reported_and_clean_cohorts_raise_no_alarm():
    assert sum(bool(flagged(Cohort(seed).by_site())) for seed in range(20)) <= 1
    assert sum("west" in flagged(Cohort(seed, bias=0.15).by_site()) for seed in range(20)) >= 19


def test_the_command_names_the_group_and_is_quiet_about_a_clean_cohort(tmp_path):
    assert "The model disadvantages west (DSM -0." in evaluate(Cohort(0, 0.1).write(tmp_path), "--by", "home_site")
    (clean := tmp_path / "clean").mkdir()
    assert "No group's DSM is beyond" in evaluate(Cohort(0).write(clean), "--by", "home_site")


def test_the_figures_of_one_case_are_those_of_the_textbooks(tmp_path):
    cohort = Cohort(0, bias=0.1, cases=1)
    (cohort.write(tmp_path) / "exam.toml").write_text("[grades]\npass_percent = 60", encoding="utf-8")
    west, own = groups(tmp_path, "--by", "Home site")["west"], cohort.sites == "west"
    faculty, model = cohort.gold.sum(axis=(1, 2)), cohort.predicted.sum(axis=(1, 2))
    z_faculty, z_model = ((each - each.mean()) / each.std(ddof=1) for each in (faculty, model))
    expected = {
        "exact": (faculty == model)[own].mean(),
        "adjacent": (abs(faculty - model) <= 1)[own].mean(),
        "weighted_kappa": cohen_kappa_score(faculty[own], model[own], labels=range(ITEMS + 1), weights="quadratic"),
        "kappa": cohen_kappa_score(cohort.gold[own].ravel(), cohort.predicted[own].ravel()),
        "smd": (model - faculty)[own].mean() / faculty.std(ddof=1),
        "dsm": (z_model - z_faculty)[own].mean(),
    }
    assert {name: west[name]["value"] for name in expected} == pytest.approx(expected)
    by_faculty, by_model = faculty[own] >= 8, model[own] >= 8
    assert west["pass_fail"]["faculty_only"] == (by_faculty & ~by_model).sum() > 0
    assert west["pass_fail"]["agreement"]["value"] == pytest.approx((by_faculty == by_model).mean())
    assert west["pass_fail"]["kappa"]["value"] == pytest.approx(cohen_kappa_score(by_faculty, by_model))


def test_a_student_passes_on_all_their_marked_notes_together(tmp_path):
    cohort = Cohort(0, students=30)
    cohort.write(tmp_path)
    (tmp_path / "exam.toml").write_text("[grades]\npass_percent = 50", encoding="utf-8")
    marks = (tmp_path / "train.csv").read_text(encoding="utf-8").splitlines()
    (tmp_path / "train.csv").write_text("\n".join(marks[:-1]), encoding="utf-8")  # the last note is not marked in full
    passing = json.loads(evaluate(tmp_path, "--json"))["pass_fail"]
    shares = [*cohort.gold[:-1].mean(axis=(1, 2)), cohort.gold[-1, 0].mean()]
    assert (passing["students"], passing["in_part"]) == (30, 1)
    assert passing["both"] + passing["faculty_only"] == sum(share >= 0.5 for share in shares)


def test_a_class_list_with_blanks_spellings_and_a_small_group(tmp_path):
    folder, roster = Cohort(0, students=40).write(tmp_path), tmp_path / "class.csv"
    languages = ["English"] * 12 + [" english"] * 3 + ["Welsh"] * 12 + ["Thai"] * 2 + [""] * 6  # five are not listed
    rows = "".join(f"{n},s {n},s{n}@example.edu,{language}\n" for n, language in enumerate(languages))
    roster.write_text(f"Class of 2027\nRow,Student ID,Email,Language\n{rows}", encoding="utf-8")
    options = "--roster", roster, "--by", "language"
    found = groups(folder, *options)
    assert {name: each["students"] for name, each in found.items()} == {
        "English": 15,
        "Welsh": 12,
        "Thai": 2,
        "(blank)": 11,
    }
    assert found["Thai"]["dsm"] is None and "Not tested, with under 10 students: 1 of" in evaluate(folder, *options)

    with pytest.raises(InputError, match=r"no column 'langauge'.* Did you mean 'Language'"):
        evaluate(folder, "--roster", roster, "--by", "langauge")
    with pytest.raises(InputError, match=r"'Home site'.*--roster"):
        evaluate(folder, "--by", "Language")
    for text, message in (
        ("S1,Thai\nS1,Welsh", "gives 'S1' more than one"),
        ("Ada,Thai", "no column holds the notes' st"),
    ):
        roster.write_text(f"Student,Language\n{text}", encoding="utf-8")
        with pytest.raises(InputError, match=message):
            evaluate(folder, *options)


@pytest.mark.parametrize(
    ("column", "perfect", "summary"),
    [
        ("student", False, "Nothing can be tested"),
        ("case_num", False, "DSM is 0"),
        ("Home site", True, "Nothing can be"),
    ],
)
def test_it_says_when_a_column_can_show_nothing(tmp_path, column, perfect, summary):
    cohort = Cohort(0, students=40)
    cohort.gold |= perfect
    assert summary in evaluate(cohort.write(tmp_path), "--by", column)


def test_notes_that_are_marked_in_part_have_no_totals_to_compare(tmp_path):
    marks = Cohort(0, students=12).write(tmp_path) / "train.csv"
    marks.write_text("\n".join(marks.read_text(encoding="utf-8").splitlines()[::2]), encoding="utf-8")
    (tmp_path / "exam.toml").write_text("[grades]\npass_percent = 50", encoding="utf-8")
    printed = evaluate(tmp_path, "--by", "Home site")
    assert "No note is marked in full" in printed and "set pass_percent" not in printed
