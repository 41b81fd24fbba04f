import html
import re

import polars as pl

from notescore_core.parquet import read_table
from notescore_pipeline.analysis import compare, experiments
from tests.lineage.helpers import notescore, plan_of, read_rows, write_rows


def holders(home, notes):
    """The files that hold a line of one of the notes, or its tokens."""
    lines = [line for text in notes["pn_history"] for line in text.splitlines() if len(line) > 30]
    found = set()
    for file in filter(lambda path: path.is_file(), home.root.rglob("*")):
        if file.suffix == ".parquet":
            table = read_table(file)
            content = "\n".join(str(cell) for column in table.select(pl.col(pl.String)) for cell in column)
            if "ids" in table.columns and table.join(notes, on="note_key").height:
                found.add(file)
        else:
            content = file.read_bytes().decode(errors="ignore")
        if file.suffix == ".html":
            content = html.unescape(re.sub("<[^>]*>", "", content))
        found |= {file for line in lines if line in content}
    return found


def test_the_next_run_takes_a_withdrawn_note_out_of_the_whole_home(trained):
    assert notescore("run", trained, "--no-release", "--set", "threshold=0.4") == 0  # another recipe's outputs are kept
    plan = plan_of(trained)
    home, notes = plan.home, read_rows(trained / "patient_notes.csv")
    quoted = re.search(r"note (\d+), case", (plan.cv_report / "report.html").read_text())[1]
    withdrawn = plan.exam.notes.filter(pl.col("pn_num").is_in([quoted, notes[-1]["pn_num"]]))
    # The demo's notes share sentences, so only those that no other note has can tell.
    others = "\n".join(plan.exam.notes.join(withdrawn, on="note_key", how="anti")["pn_history"])
    own = ["\n".join(line for line in text.splitlines() if line not in others) for text in withdrawn["pn_history"]]
    withdrawn = withdrawn.with_columns(pn_history=pl.Series(own))
    unfinished = plan.pair_teachers[0].scratch / "job.pickle"  # as a killed job leaves it
    unfinished.parent.mkdir(parents=True)
    unfinished.write_text(own[0], encoding="utf-8")
    places = {file.relative_to(home.root).parts[1] for file in holders(home, withdrawn)}
    assert places >= {"raw_notes", "tokenized_notes", "unlabelled_shards", "cv_report", "release_model", "versions"}

    for name in "patient_notes.csv", "train.csv":
        gone = set(map(int, withdrawn["pn_num"]))
        write_rows(trained / name, [row for row in read_rows(trained / name) if int(row["pn_num"]) not in gone])
    assert notescore("run", trained, "--no-release", "--set", "pseudo.rounds=0") == 0

    assert holders(home, withdrawn) == set()
    (report,) = home.root.glob("mlflow/versions/*/report.html")
    assert "How it was measured" in report.read_text() and "withdrawn" in report.read_text()
    assert all(model.done for model in plan.fold_models)

    # The first experiment's outputs are gone from the store, and it can still be set beside the others.
    assert experiments(trained)["name"].to_list() == ["1", "e1", "e2"]
    compared = compare(trained, 1, "e1")
    assert compared.settings == {"threshold": (None, 0.4)}
    assert compared.overall["notes"][0] == plan.labelled.height - 1
    assert compared.remarks == ["Left out: notes that have since been changed or removed (1)."]
