"""Models as plain folders, which score without a home or a registry."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from notescore_core.errors import InputError
from notescore_core.exam.home import Home
from notescore_core.files import read_versioned, remove, remove_partials, replacing, write_json
from notescore_core.lineage.store import lock
from notescore_core.model.card import ModelCard

CHAMPION = "champion"
VERSION_FILE = "version.json"
FORMAT = 1


@dataclass(frozen=True)
class Resolved:
    version: str | None  # None for a folder that does not say
    folder: Path  # a Scorer folder and an MLflow model at once; it also holds trained_on.parquet
    draft: bool  # no gate and no person has made it champion


def resolve_folder(ref: str) -> Resolved | None:
    """The model in the folder that `ref` names; None where it names a version or an alias."""
    folder = Path(ref)
    if ref == CHAMPION or ref.isdigit() or not folder.is_dir():
        return None
    ModelCard.load(folder)  # refuses any other folder
    if not (folder / VERSION_FILE).exists():
        return Resolved(None, folder, draft=False)
    record = read_versioned(folder / VERSION_FILE, FORMAT)
    return Resolved(record["version"], folder, record["draft"])


def export_model(model: Resolved, out: Path) -> None:
    with _filling(out, model) as partial:
        # Real copies, so that nothing done to the export can reach the registered files.
        shutil.copytree(model.folder, partial, ignore=shutil.ignore_patterns("__pycache__"))
        write_json(partial / VERSION_FILE, {"format": FORMAT, "version": model.version, "draft": model.draft})


def export_through(home: Home, model: Resolved, out: Path) -> None:
    """Makes the copy in the home and then moves it, so that a kill leaves nothing at `out` or beside it."""
    scratch = home.root / "exporting"
    with lock(home.root, "export"), _filling(out, model) as partial:
        remove(scratch)
        remove_partials(out.resolve())  # a move to another disk is a copy too, which a kill can cut short
        export_model(model, scratch / "model")
        shutil.move(scratch / "model", partial)


@contextmanager
def _filling(out: Path, model: Resolved) -> Iterator[Path]:
    out = out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} already holds something. Give --out a new or empty folder.")
    if out.is_relative_to(model.folder.resolve()):
        raise InputError(f"{out} is inside the model that it would copy. Give --out a folder elsewhere.")
    with replacing(out) as partial:
        yield partial
        if out.exists():
            out.rmdir()
