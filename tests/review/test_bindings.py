"""No mark moves to another note or item, or lapses, unseen."""

import random
import shutil
import sys

import polars as pl
import pytest

from notescore_core.errors import InputError
from notescore_core.exam.decisions import Mark
from notescore_core.exam.home import Home
from notescore_core.exam.line_ends import ended
from notescore_core.exam.reader import read_exam
from notescore_core.files import write_json
from tests.school.exams import FEATURES, NOTES, decide, files_of, notescore, write_exam, write_table

MARKS = [("1", "1", "yes"), ("1", "2", "yes"), ("2", "1", "yes"), ("2", "2", "no"), ("5", "1", "yes"), ("5", "2", "no")]
SWAPPED = [("2", *FEATURES[0][1:]), ("1", *FEATURES[1][1:]), FEATURES[2]]
NEXT_TERM = [(pn_num, case, f"next term {pn_num}", *rest) for pn_num, case, _, *rest in NOTES]


def read(folder, marks=MARKS, header="pn_num,feature_num,found", **files):
    write_exam(folder, **files)
    write_table(folder / "train.csv", header, marks)
    return Home.at(folder).read_exam()


def quoted(exam):
    """Each mark in its own terms: the note's text, the item's wording, the answer and its words."""
    marks = exam.labels.join(exam.notes, on="note_key").join(exam.rubric, on="feature_key")
    return {
        (ended(text), wording, found, (spans and tuple(ended(text[start:end]) for start, end in spans)) or None)
        for text, wording, found, spans in marks["pn_history", "feature_text", "found", "spans"].rows()
    }


def test_swapped_item_numbers_stop_until_the_marks_file_follows(folder):
    before = quoted(read(folder))
    assert Home.find(folder) is None  # remembering them takes no whole home
    with pytest.raises(InputError, match="wording under items '2', '1'"):
        read(folder, features=SWAPPED)
    with pytest.raises(InputError, match="wording under item"):  # a botched repair
        read(folder, [(note, item, "no") for note, item, _ in MARKS], features=SWAPPED)
    followed = [(note, {"1": "2", "2": "1"}[item], found) for note, item, found in MARKS]
    assert quoted(read(folder, followed, features=SWAPPED)) == before


@pytest.mark.parametrize("command", ["check", "run", "review", "score --out", "evaluate"])
def test_every_command_that_reads_marks_stops(folder, out, command):
    read(folder)
    write_exam(folder, features=SWAPPED)
    name, *options = command.split()
    with pytest.raises(InputError, match="would pass to another note or item"):
        notescore(name, folder, *options, *([out] if name in ("score", "evaluate") else []))


def test_next_terms_notes_do_not_get_last_terms_marks(folder):
    read(folder)
    for marks in (MARKS, [("1", "1", "no"), *MARKS[1:]]):  # one corrected mark does not vouch for the rest
        with pytest.raises(InputError, match=r"text of notes .*'2', '5'"):
            read(folder, marks, notes=NEXT_TERM)
    (folder / "train.csv").unlink()
    assert Home.at(folder).read_exam().labels.is_empty()
    with pytest.raises(InputError, match="text of notes"):  # nor when the old file comes back
        read(folder, notes=NEXT_TERM)
    marked_anew = [(note, item, {"yes": "no", "no": "yes"}[found]) for note, item, found in MARKS]
    assert read(folder, marked_anew, notes=NEXT_TERM).labels.height == 6


def test_marks_by_student_do_not_follow_swapped_names(folder):
    marks, header = [("Ana", "2", "yes"), ("Bo", "2", "no")], "student,feature_num,found"
    read(folder, marks, header)
    with pytest.raises(InputError, match="text of notes"):
        read(folder, marks, header, notes=[(*NOTES[0][:3], "Bo", ""), (*NOTES[1][:3], "Ana", "")])


def test_a_corrected_typo_keeps_its_marks_once_confirmed(folder):
    read(folder)
    corrected = [("1", "A", "Chest pains", "2"), *FEATURES[1:]]
    with pytest.raises(InputError, match="notescore confirm"):
        read(folder, features=corrected)
    notescore("confirm", folder)
    assert read(folder, features=corrected).labels.height == 6


def test_looking_writes_nothing_and_nothing_remembered_holds_text_or_names(folder):
    read(folder)
    kept = files_of(folder / "notescore")
    write_table(folder / "train.csv", "pn_num,feature_num,found", MARKS[:2])
    Home.at(folder).read_exam(remember=False)
    assert files_of(folder / "notescore") == kept
    cells = "".join(pl.read_parquet(path).write_csv() for path in folder.glob("notescore/marks/*.parquet"))
    assert len(cells) > 500 and "pain" not in cells and "Ana" not in cells


def test_an_earlier_home_knows_its_marks_from_its_last_run(folder):
    exam, home = read(folder), Home.open(folder)
    shutil.rmtree(home.root / "marks")
    for name, table in {"raw_notes": exam.notes, "rubric": exam.rubric, "annotations": exam.labels}.items():
        (home.root / "assets" / name / "key").mkdir(parents=True)
        table.write_parquet(home.root / "assets" / name / "key" / "table.parquet")
    write_json(home.root / "state" / "snapshot.json", ["key"] * 3)
    with pytest.raises(InputError, match="wording under items"):
        read(folder, features=SWAPPED)


def test_a_grades_folder_stands_in_for_a_home_that_remembers_nothing(folder, tmp_path):
    scored, other = read(folder), Home.at(folder, tmp_path / "other")
    write_exam(folder, features=SWAPPED)
    with pytest.raises(InputError, match="wording under items"):
        other.read_exam(scored=scored)
    notescore("confirm", folder, "--home", other.root)
    assert other.read_exam(scored=scored).labels.height == 6


@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_decisions_and_offsets_follow_changed_line_ends(folder, log, line_end):
    exam = read_exam(write_exam(folder, labels=[("1", "1", "14 23")]))
    decide(log, exam, "1", "2", "passing out")
    decide(log, exam, "4", "3", None)  # an empty note, whose key depends on the longest
    before = quoted(Home.open(folder).read_exam())
    write_exam(folder, notes=[(pn_num, case, ended(text, line_end), *rest) for pn_num, case, text, *rest in NOTES])
    after = Home.open(folder).read_exam()
    assert quoted(after) == before and len(before) == 3
    assert not any("no longer count" in warning for warning in after.warnings)


def test_lapsed_decisions_are_reported_until_confirmed(folder, log):
    exam = Home.open(folder).read_exam()
    decide(log, exam, "2", "1", "pain")
    decide(log, exam, "3", "3", "")
    log.add("scored from outside", [Mark(exam.rubric["feature_key"][0], False, [])], "review", "marker", "7")
    write_exam(folder, [NOTES[0], NEXT_TERM[1], *NOTES[2:]], [*FEATURES[:2], ("3", "B", "Fever", "1")])
    for _ in range(2):
        (warning,) = Home.open(folder).read_exam().warnings
        assert "2 decisions" in warning and "(edited: '2'), 1 on items" in warning
    notescore("confirm", folder)
    assert not Home.open(folder).read_exam().warnings
    assert Home.open(write_exam(folder)).read_exam().labels.height == 2


def test_a_home_that_has_lost_its_log_stops_until_confirmed(folder, log):
    decide(log, read_exam(folder), "2", "1", "pain")
    Home.open(folder).read_exam()
    log.path.write_bytes(b"")
    with pytest.raises(InputError, match="backup"):
        Home.open(folder).read_exam()
    notescore("confirm", folder)
    assert Home.open(folder).read_exam().labels.is_empty()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_a_home_is_private_even_if_it_was_not(folder, tmp_path):
    read(folder)
    assert (folder / "notescore" / "marks").stat().st_mode & 0o777 == 0o700
    root = Home.open(folder).root
    assert root.stat().st_mode & 0o777 == 0o700
    root.chmod(0o755)
    Home.at(folder).read_exam()
    assert root.stat().st_mode & 0o777 == 0o700
    (tmp_path / "tmp").mkdir()
    (tmp_path / "tmp").chmod(0o1777)
    with pytest.raises(InputError, match="shared by all"):
        Home.open(folder, tmp_path / "tmp")


def test_a_copy_of_an_exam_gets_a_copy_of_its_home_but_not_the_home(folder, tmp_path):
    home = Home.open(folder, tmp_path / "home").root
    moved = folder.rename(tmp_path / "moved")
    Home.open(moved, home)
    copy = shutil.copytree(moved, tmp_path / "copy")
    with pytest.raises(InputError, match="belongs to another exam"):
        Home.find(copy, home)
    assert Home.find(copy, shutil.copytree(home, tmp_path / "its home"))


def test_the_read_only_flag_of_a_windows_folder_is_ignored(folder, monkeypatch):
    folder.chmod(0o555)
    monkeypatch.setattr("os.access", lambda *_: True)  # as it answers there for any folder
    assert not Home.at(folder)._writable
    monkeypatch.setattr("sys.platform", "win32")
    assert Home.at(folder)._writable


class Edited:
    """An exam whose files get random edits. Some keep the marks file in step, and some forget it."""

    WORDS = ("fever", "cough", "edema", "rash", "nausea", "syncope")

    def __init__(self, root, rng):
        self.rng, self.folder, self.home, self.line_end = rng, root / "exam", root / "home", rng.choice(["\n", "\r\n"])
        self.items = [[str(number), word] for number, word in enumerate(self.WORDS[:4])]
        self.notes = [[str(n), f"note {n}\n" + "\n".join(rng.sample(self.WORDS, 4))] for n in range(6)]
        self.with_words = rng.random() < 0.5
        pairs = [(note, item) for note in self.notes for item in self.items]
        self.rows = [[note[0], item[0], self.cell(note[1], item[1])] for note, item in rng.sample(pairs, 16)]
        self.write()
        home = Home.open(self.folder, self.home)
        exam = home.read_exam()
        for key, text in rng.sample(exam.notes["note_key", "pn_history"].rows(), 3):
            item = rng.choice(exam.rubric["feature_key"].to_list())
            home.log.add(key, [Mark(item, True, [(len(text) - 4, len(text))])], "review", "marker", None)
        self.marks = quoted(home.read_exam()) | quoted(home.read_exam(decided=False))

    def cell(self, text, word):
        start = ended(text, self.line_end).find(word)
        if self.with_words:
            return "[]" if start < 0 else f"{start} {start + len(word)}"
        return "no" if start < 0 else "yes"

    def write(self):
        self.folder.mkdir(exist_ok=True)
        notes = [(pn_num, "A", ended(text, self.line_end)) for pn_num, text in self.notes]
        write_table(self.folder / "patient_notes.csv", "pn_num,case_num,pn_history", notes)
        write_table(self.folder / "features.csv", "feature_num,feature_text,case_num", [(*i, "A") for i in self.items])
        answer = "location" if self.with_words else "found"
        write_table(self.folder / "train.csv", f"pn_num,feature_num,{answer}", self.rows)

    def swap_names(self, table, column, with_labels):
        first, second = self.rng.sample(table, 2)
        first[0], second[0] = second[0], first[0]
        for row in self.rows if with_labels else ():
            row[column] = {first[0]: second[0], second[0]: first[0]}.get(row[column], row[column])

    def edit(self):
        """Makes one to three edits, and says whether they are harmless."""
        kinds = [["renumber", "renumber both"], ["swap texts", "swap ids"], ["reorder"], ["line ends"], ["move"]]
        harmless = [self.make(self.rng.choice(kind)) for kind in self.rng.sample(kinds, self.rng.randint(1, 3))]
        self.write()
        return all(harmless)

    def make(self, edit):
        match edit:
            case "renumber" | "renumber both" as kind:
                self.swap_names(self.items, 1, kind == "renumber both")
                return kind == "renumber both"
            case "swap texts" | "swap ids" as kind:
                self.swap_names(self.notes, 0, kind == "swap ids")
                return False  # even with the marks file in step, decisions lapse
            case "reorder":
                for table in (self.items, self.notes, self.rows):
                    self.rng.shuffle(table)
            case "line ends":
                self.line_end = self.rng.choice(["\n", "\r\n", "\r"])
                return not self.with_words  # the reader may refuse offsets that no longer fit
            case "move":
                self.home = self.home.rename(self.home.with_name(f"{self.home.name}+"))
        return True


@pytest.mark.parametrize("seed", [*range(30), 333])
def test_after_random_edits_each_mark_is_on_its_own_note_and_item_or_the_command_says_otherwise(tmp_path, seed):
    exam, harmless = Edited(tmp_path, random.Random(seed)), True
    count = len(quoted(Home.at(exam.folder, exam.home).read_exam()))
    for _ in range(3):
        harmless &= exam.edit()
        try:
            now = Home.at(exam.folder, exam.home).read_exam()
        except InputError:
            assert not harmless
            return
        assert quoted(now) <= exam.marks
        decided = now.labels.filter(source="review").height
        assert (len(quoted(now)), decided) == (count, 3) or (not harmless and "no longer count" in now.warnings[-1])
