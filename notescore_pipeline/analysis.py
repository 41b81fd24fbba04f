"""An exam's versions and experiments, to be compared and read from Python. The commands of the same names use it."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from notescore_core.errors import InputError
from notescore_core.exam.home import Home
from notescore_core.lineage.comparison import Comparison, comparison
from notescore_core.lineage.out_of_fold import EXPERIMENT, OutOfFold, experiments_in
from notescore_core.reports.error_table import error_table
from notescore_core.scoring.live.embeddings import Progress
from notescore_core.scoring.suspects import suspect_marks
from notescore_pipeline.console import warn
from notescore_pipeline.registry.exports import CHAMPION

Folder = str | Path
Name = str | int  # a version, an alias such as `champion`, or an experiment such as `e1`
_SHOWN = 10  # names in a message


def experiments(exam: Folder, home: Folder | None = None) -> pl.DataFrame:
    """A row for each version and experiment, oldest first, with the figures of its own report.

    `settings` are its values of those that differ among them.
    """
    sides = _all(_home(exam, home))
    keys = dict.fromkeys(key for side in sides for key in side.settings)
    varied = [key for key in keys if len({repr(side.settings[key]) for side in sides if key in side.settings}) > 1]
    rows = [
        {"name": side.name, "made_at": side.made_at, "recipe": side.report["recipe"]["name"]}
        | {name: side.report["stages"][side.report["final"]][name] for name in ("notes", "char_f1", "kappa")}
        | {"settings": " ".join(f"{key}={as_set(side.settings[key])}" for key in varied if key in side.settings)}
        for side in sides
    ]
    return pl.DataFrame(rows, schema_overrides={"char_f1": pl.Float64, "kappa": pl.Float64})


def compare(exam: Folder, a: Name, b: Name, home: Folder | None = None) -> Comparison:
    """The paired difference, b minus a, on the exam's marks as they are now."""
    place = _home(exam, home)
    sides = out_of_fold(place, a), out_of_fold(place, b)
    return comparison(place.read_exam(remember=False), *sides)


def errors(exam: Folder, model: Name | None = None, home: Folder | None = None) -> pl.DataFrame:
    """A row for each mark that the model's out-of-fold answer differs from, the likeliest wrong mark first."""
    place = _home(exam, home)
    return errors_of(place, out_of_fold(place, model))


def errors_of(home: Home, side: OutOfFold, progress: Progress | None = None) -> pl.DataFrame:
    exam = home.read_exam(remember=False)
    return error_table(exam, side.predictions, suspect_marks(exam, side.predictions, home, warn, progress))


def out_of_fold(home: Home, name: Name | None = None) -> OutOfFold:
    """With no name, the newest."""
    if name is None:
        return _all(home)[-1]
    wanted = str(name).strip()
    named = {each.name: each for each in experiments_in(home)} if EXPERIMENT.fullmatch(wanted) else _versions(home)
    if wanted not in named:
        newest = ", ".join(side.name for side in _all(home)[-_SHOWN:])
        what = "champion yet" if wanted == CHAMPION else f"version or experiment {wanted!r}"
        raise InputError(f"There is no {what}. The newest are {newest}; `notescore experiments` lists all.")
    return named[wanted]


def as_set(value: object) -> str:
    """A setting's value, as `--set` takes it."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _home(exam: Folder, home: Folder | None) -> Home:
    return Home.at(Path(exam), Path(home) if home else None)


def _all(home: Home) -> list[OutOfFold]:
    if not (sides := {*_versions(home).values(), *experiments_in(home)}):
        raise InputError(
            f"{home.exam_folder} has no version or experiment yet. Make one with `notescore run`, or name its home "
            "with --home."
        )
    return sorted(sides, key=lambda side: side.made_at)


def _versions(home: Home) -> dict[str, OutOfFold]:
    """By number and by alias. A version's records outlive its weights."""
    if not (home.root / "mlflow" / "versions").is_dir():
        return {}
    from notescore_pipeline.registry.versions import Registry  # MLflow takes seconds to import

    registry = Registry(home)
    versions = {
        number: OutOfFold(number, registry.folder(each), datetime.fromtimestamp(each.creation_timestamp / 1000, UTC))
        for number, each in registry.versions().items()
        if "folder" in each.tags
    }
    return versions | {alias: versions[number] for alias, number in registry.aliases().items() if number in versions}
