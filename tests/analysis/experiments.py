"""Experiments with chosen answers, made without training."""

from notescore_core.config.recipe import Recipe
from notescore_core.exam.home import Home
from notescore_core.exam.spans import format_location
from notescore_core.files import write_json
from notescore_core.lineage.out_of_fold import keep_experiment
from notescore_core.lineage.store import Output
from notescore_core.metrics.breakdown import by_feature
from notescore_core.metrics.counts import pair_counts, summarize
from tests.school.exams import sheet_of, span_of, write_table


def experiment_in(home, predictions, key="key", **settings):
    """Keeps these as an experiment's out-of-fold predictions, and returns its name."""
    marked = home.read_exam()
    counts = pair_counts(predictions, marked.labels)

    def make(out):
        predictions.write_parquet(out / "out_of_fold.parquet")
        report = {
            "final": "plain",
            "stages": {"plain": summarize(counts)},
            "features": by_feature(counts, marked.rubric),
        }
        write_json(out / "report.json", report | {"recipe": Recipe(**settings).model_dump(mode="json")})
        return {}

    cv_report = Output(home.root, "cv_report", key)
    cv_report.build(make)
    return keep_experiment(home, cv_report)


def awkward_experiment(folder):
    """The answers that the school's tests know by heart, and marks that differ from four of them. Returns the home."""
    words = {("1", "2"): "passing out", ("2", "1"): "chest pain", ("2", "2"): "", ("3", "3"): "fever", ("5", "1"): ""}
    rows = [(*pair, format_location([span_of(pair[0], said)]) if said else "[]") for pair, said in words.items()]
    write_table(folder / "train.csv", "pn_num,feature_num,location", rows)
    home = Home.open(folder)
    experiment_in(home, sheet_of(folder).answers.with_columns(fold=0))
    return home
