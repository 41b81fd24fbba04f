import pytest

from notescore_core.exam.reader import read_exam
from notescore_core.exam.reading import incoming
from tests.reader.files import NOTES, aged, labels_of, write_csv, write_exam, write_text

HEADER = "pn_num,case_num,pn_history\n"


@pytest.fixture
def folder(tmp_path):
    return write_exam(tmp_path)


def deliver(folder, name, rows):
    return aged(write_text(folder / "incoming" / name, HEADER + rows))


def arrived(folder):
    exam = read_exam(folder)
    return dict(exam.notes.select("pn_num", "pn_history").rows()[len(NOTES) - 1 :]), "\n".join(exam.warnings)


def test_a_second_delivery_adds_nothing(folder):
    deliver(folder, "a.csv", "20,0,new\n")
    once = read_exam(folder)
    deliver(folder, "a copy.csv", "20,0,new\n")
    aged(write_csv(folder / "incoming" / "everything.csv", NOTES))
    twice = read_exam(folder)
    assert once.notes.height == 4 and twice.notes.equals(once.notes) and twice.warnings == ()


def test_bad_files_are_named_and_block_no_good_one(folder):
    deliver(folder, "case.csv", "21,0,fine\n22,9,secret\n")
    deliver(folder, "other-text.csv", "16,0,secret\n")
    deliver(folder, "broken.xlsx", "")
    deliver(folder, "scan.pdf", "")
    deliver(folder, "~$good.xlsx", "")
    deliver(folder, "week 2/good.csv", "23,1,good\n")
    aged(write_text(folder / "incoming" / "1" / "S9.txt", "typed"))
    notes, warnings = arrived(folder)
    assert notes == {"23": "good", "S9_1": "typed"}
    assert all(f"{name} is left out" in warnings for name in ("case.csv", "other-text.csv", "broken.xlsx", "scan.pdf"))
    assert "secret" not in warnings and "good" not in warnings.replace(str(folder), "")


def test_the_earlier_of_two_conflicting_files_stays(folder, monkeypatch):
    arrivals = {deliver(folder, "b.csv", "20,0,first\n"): 1.0, deliver(folder, "a.csv", "20,0,second\n"): 2.0}
    monkeypatch.setattr(incoming, "_state", lambda file: (arrivals[file], 0.0, 0))
    notes, warnings = arrived(folder)
    assert notes == {"20": "first"} and "a.csv is left out" in warnings


@pytest.mark.parametrize(("cut", "rest"), [('20,0,"half', ' done"\n'), ("20,0,half", " done\n")])
def test_a_file_cut_short_is_reported_and_heals(folder, cut, rest):
    deliver(folder, "a.csv", cut)
    assert "cut short" in arrived(folder)[1]
    deliver(folder, "a.csv", cut + rest)
    assert arrived(folder) == ({"20": "half done"}, "")


def test_a_partial_download_waits_and_so_do_its_labels(folder):
    partial = deliver(folder, "a.csv.part", "20,0,new\n")
    write_csv(folder / "train.csv", [["pn_num", "feature_num", "found"], [20, 0, "no"]])
    notes, warnings = arrived(folder)
    assert notes == {} and "a.csv.part is left out for now" in warnings and "no note '20'" in warnings
    partial.rename(partial.with_suffix(""))
    assert labels_of(read_exam(folder)) == {("20", "000"): []}


@pytest.mark.parametrize(("writes", "count"), [(0, 1), (1, 2), (9, 0)])
def test_a_fresh_file_is_waited_for_unless_it_keeps_growing(folder, monkeypatch, writes, count):
    path = write_text(folder / "incoming" / "a.csv", HEADER + "20,0,new\n")
    rows = iter(f"{30 + n},0,more\n" for n in range(writes))

    def copy_on(seconds):
        assert 0 < seconds <= incoming.QUIET_SECONDS
        if row := next(rows, None):
            write_text(path, path.read_text(encoding="utf-8") + row)

    monkeypatch.setattr(incoming.time, "sleep", copy_on)
    notes, warnings = arrived(folder)
    assert len(notes) == count and ("still being copied" in warnings) == (count == 0)
