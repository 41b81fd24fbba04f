"""Accuracy on a public corpus: `python -m benchmarks.accuracy DATA` rewrites the table in docs/accuracy.md."""

import hashlib
import re
import tempfile
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from benchmarks.accuracy_runs import SHOTS, Bench, Model, held_out_concepts, quarter, split, with_shots
from notescore_core.config.recipe import Recipe
from notescore_core.exam.exam import PAIR, Exam
from notescore_core.exam.reader import read_exam
from notescore_core.metrics.bootstrap import gain_interval, interval
from notescore_core.metrics.breakdown import reliability
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.metrics.keywords import keyword_predictions
from notescore_pipeline.recipe_files import resolve_recipe

PAGE = Path(__file__).parents[1] / "docs" / "accuracy.md"
TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- /table -->)", re.DOTALL)
HEADER = ["| Work | Figure | 95% interval | Target | Training tokens | CPU minutes |", "|---|---|---|---|---|---|"]
REVIEW_DRAWS = 200
# The largest encoder that a CPU trains in minutes. A higher rate and smaller steps are both harder on stability.
LARGE_ON_A_CPU = ["encoder=FacebookAI/roberta-base", "train.learning_rate=7e-5", "train.batch_tokens=512"]


class Part(StrEnum):
    quarter = "quarter"
    all = "all"
    paper = "paper"
    concepts = "concepts"
    drafter = "drafter"
    review = "review"
    large = "large"


@dataclass(frozen=True)
class Row:
    work: str
    figure: float
    bounds: list[float] | None
    at_least: float | None = None
    at_most: float | None = None
    model: Model | None = None

    def __str__(self) -> str:
        bounds = "{:.3f} to {:.3f}".format(*self.bounds) if self.bounds else ""
        target = ""
        if self.at_least is not None:
            target = f"over {self.at_least:g}: {'met' if self.figure > self.at_least else '**missed**'}"
        if self.at_most is not None:
            target = f"under {self.at_most:g}: {'met' if self.figure < self.at_most else '**missed**'}"
        cost = f"{self.model.tokens:,} | {self.model.seconds / 60:.1f}" if self.model else " | "
        return f"| {self.work} | {self.figure:.3f} | {bounds} | {target} | {cost} |"


@dataclass(frozen=True)
class Table:
    """Each method gives the rows of one `Part`."""

    recipe: Recipe
    training: Exam
    test: Exam
    cache: Path

    def quarter(self) -> list[Row]:
        bench, exam = self._bench(self.recipe), quarter(self.training)
        folds = bench.fold_models("quarter", exam)
        taught, plain = bench.release("quarter", exam, folds), bench.supervised("quarter-plain", exam, folds[0])
        counts, plain_counts = self._counts(bench, taught), self._counts(bench, plain)
        return [
            _f1("A quarter of the labels", counts, taught, 0.73),
            _f1("A quarter of the labels, without pseudo labels", plain_counts, plain),
            _gain("Gain from pseudo labels", counts, plain_counts),
        ]

    def all(self) -> list[Row]:
        model, counts = self._all_labels()
        keywords = pair_counts(keyword_predictions(self.test.notes, self.test.rubric, self.training), self.test.labels)
        return [_f1("All labels", counts, model, 0.79), _f1("All labels, keyword matcher", keywords)]

    def paper(self) -> list[Row]:
        """With all labels no note is left for MLM or pseudo labels, so the published method is its second step."""
        ours, counts = self._all_labels()
        changes = [f"encoder={self.recipe.encoder}", f"train.token_budget={round(ours.tokens, -4)}"]
        bench = self._bench(resolve_recipe(None, "paper", changes))
        model = bench.supervised("paper", self.training)
        published = self._counts(bench, model)
        return [
            _f1("All labels, `paper` recipe", published, model),
            _gain("Gain over `paper`", counts, published, 0.02),
        ]

    def concepts(self) -> list[Row]:
        bench, concepts = self._bench(self.recipe), held_out_concepts(self.test)
        folds, rows = bench.fold_models("concepts", with_shots(self.training, 0)), []
        for shots in 0, SHOTS:
            exam, work = with_shots(self.training, shots), f"Held-out concepts, {shots} examples each"
            model = bench.release("concepts", exam, folds) if shots else folds[0]
            counts = self._counts(bench, model, concepts)
            keywords = pair_counts(keyword_predictions(self.test.notes, concepts, exam), self._labels(concepts))
            rows += [_f1(work, counts, model), _f1(f"{work}, keyword matcher", keywords)]
        return [*rows, _gain(f"Gain over the matcher with {SHOTS} examples", counts, keywords, 0)]

    def drafter(self) -> list[Row]:
        bench, concepts = self._bench(self.recipe.model_copy(update={"head": "pair"})), held_out_concepts(self.test)
        model = bench.supervised("drafter", with_shots(self.training, 0))
        return [_f1("Held-out concepts, 0 examples each, `pair` drafter", self._counts(bench, model, concepts), model)]

    def review(self) -> list[Row]:
        _, counts = self._all_labels()
        notes = counts.select("note_key").unique().sort("note_key")
        draws = (notes.sample(fraction=1, with_replacement=True, seed=seed) for seed in range(REVIEW_DRAWS))
        whole, resampled = reliability(counts), [reliability(draw.join(counts, on="note_key")) for draw in draws]

        def figure(name: str) -> tuple[float, list[float]]:
            values = pl.Series([each[name] for each in resampled], dtype=pl.Float64)
            return whole[name], [values.quantile(edge) or 0.0 for edge in (0.025, 0.975)]

        return [
            Row("Errors in the least sure tenth", *figure("errors_in_least_sure_tenth"), at_least=0.9),
            Row("Calibration error", *figure("expected_error"), at_most=0.02),
        ]

    def large(self) -> list[Row]:
        changes = [*LARGE_ON_A_CPU, f"train.token_budget={self.recipe.train.token_budget}"]
        bench = self._bench(resolve_recipe(None, "large", changes))
        model = bench.supervised("large", quarter(self.training))
        return [_f1("A quarter of the labels, `large` recipe on roberta-base", self._counts(bench, model), model)]

    def _all_labels(self) -> tuple[Model, pl.DataFrame]:
        bench = self._bench(self.recipe)
        model = bench.release("all", self.training, bench.fold_models("all", self.training))
        return model, self._counts(bench, model)

    def _bench(self, recipe: Recipe) -> Bench:
        inputs = recipe.model_dump_json() + self.training.labels.sort(PAIR).write_json()
        return Bench(recipe, self.training.features, self.cache / hashlib.sha256(inputs.encode()).hexdigest()[:12])

    def _counts(self, bench: Bench, model: Model, rubric: pl.DataFrame | None = None) -> pl.DataFrame:
        asked = self.test if rubric is None else Exam(rubric, self.test.notes, self._labels(rubric))
        predictions = bench.predict(model, asked)
        return pair_counts(predictions, asked.labels).join(predictions.select(*PAIR, "confidence"), on=PAIR, how="left")

    def _labels(self, rubric: pl.DataFrame) -> pl.DataFrame:
        return self.test.labels.join(rubric, on="feature_key", how="semi")


def _f1(work: str, counts: pl.DataFrame, model: Model | None = None, target: float | None = None) -> Row:
    return Row(work, summarize(counts)["char_f1"], interval(counts), target, model=model)


def _gain(work: str, counts: pl.DataFrame, baseline: pl.DataFrame, target: float | None = None) -> Row:
    gain = summarize(counts)["char_f1"] - summarize(baseline)["char_f1"]
    return Row(work, gain, gain_interval(counts, baseline), target)


def write_rows(page: Path, rows: list[Row]) -> None:
    """Replaces the rows for the same work, and keeps the others."""

    def merged(table: re.Match[str]) -> str:
        lines = [*HEADER, *table[0].splitlines(), *map(str, rows)]
        return "".join(f"{line}\n" for line in {line.split("|")[1]: line for line in lines}.values())

    page.write_text(TABLE.sub(merged, page.read_text(encoding="utf-8")), encoding="utf-8")


def main(
    data: Annotated[Path, typer.Argument(help="The corpus, as an exam folder. Every fifth note is for testing.")],
    parts: Annotated[list[Part] | None, typer.Argument(help="Default: all of them.")] = None,
    changes: Annotated[list[str] | None, typer.Option("--set", help="KEY=VALUE in the `small` recipe.")] = None,
    tune: Annotated[bool, typer.Option(help="Measure on a fifth of the training notes, and only print.")] = False,
    cache: Annotated[Path | None, typer.Option(help="Keep the models here, for later runs of the same code.")] = None,
    page: Path = PAGE,
) -> None:
    training, test = split(read_exam(data), 5)
    if tune:
        training, test = split(training, 5)
    with tempfile.TemporaryDirectory() as scratch:
        table = Table(resolve_recipe(None, "small", changes or ()), training, test, cache or Path(scratch))
        for part in parts or Part:
            rows = getattr(table, part)()
            print(*rows, sep="\n", flush=True)
            if not tune:
                write_rows(page, rows)


if __name__ == "__main__":
    typer.run(main)
