"""Opens a home's MLflow store: makes it on first use, and mends its paths after the home has moved."""

import logging
import os
import tempfile
import uuid
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient, MlflowException

from notescore_core.errors import InputError, NotescoreError
from notescore_core.files import read_versioned, replacing, write_json

FORMAT = 1
NAME = "notescore"
# MLflow stores absolute paths in these columns, and has no call that changes them.
PATH_COLUMNS = {
    "experiments": ("artifact_location",),
    "runs": ("artifact_uri",),
    "model_versions": ("source", "storage_location", "description"),
}

logging.getLogger("mlflow").setLevel(logging.WARNING)
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)  # it logs a traceback for each error it raises


@dataclass(frozen=True)
class MlflowStore:
    folder: Path
    uri: str
    client: MlflowClient
    name: str  # of both the experiment and the registered model
    experiment_id: str


def open_store(folder: Path) -> MlflowStore:
    if folder.drive.startswith("\\\\"):  # Windows resolves a mapped drive's letter to such a name too
        raise InputError(
            f"{folder.parent} is on a network drive, where MLflow can't keep models. Give the exam a home on this "
            "computer with --home or NOTESCORE_HOME; its other files may stay where they are."
        )
    shared_uri = os.environ.get("NOTESCORE_MLFLOW_URI")
    with store_lock(folder):
        uri = _reachable(shared_uri) if shared_uri else _own_database(folder / "mlflow.db")
        # Exams that share a database must not share a champion.
        name = f"{NAME}-{_home_id(folder)}" if shared_uri else NAME
        try:
            client = MlflowClient(uri, uri)
        except MlflowException as error:  # such as a schema from another version of MLflow; it names the remedy
            raise NotescoreError(f"MLflow can't open the store of {folder}. {error.message}") from None
        artifacts = f"{folder.as_uri()}/runs"
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            return MlflowStore(folder, uri, client, name, client.create_experiment(name, artifacts))
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        if experiment.artifact_location != artifacts:
            _relocate(uri, experiment.artifact_location.removesuffix("runs"), artifacts.removesuffix("runs"))
        return MlflowStore(folder, uri, client, name, experiment.experiment_id)


def store_lock(folder: Path, name: str = "store") -> FileLock:
    """A re-entrant lock that dies with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / f"{name}.lock", is_singleton=True)


def _reachable(uri: str) -> str:
    """MLflow would retry for minutes. A tracking server won't do: it refuses models whose files stay in the home."""
    try:
        sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).connect().close()
    except (sqlalchemy.exc.SQLAlchemyError, ImportError) as error:
        raise InputError(
            f"NOTESCORE_MLFLOW_URI names no database that can be reached ({str(error).splitlines()[0]}). Give one such "
            "as postgresql+psycopg2://USER@HOST/mlflow, not a tracking server, or unset it to use the home's own."
        ) from None
    return uri


def _own_database(file: Path) -> str:
    if not file.exists():
        with replacing(file) as partial:
            partial.write_bytes(_empty_database())
    return _sqlite_uri(file)


@cache
def _empty_database() -> bytes:
    """Made aside, because MLflow can't recover a database whose first migrations were interrupted."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        file = Path(scratch, "empty.db")
        MlflowClient(_sqlite_uri(file)).get_experiment("0")
        return file.read_bytes()


def _sqlite_uri(file: Path) -> str:
    return sqlalchemy.URL.create("sqlite", database=file.as_posix()).render_as_string()


def _home_id(folder: Path) -> str:
    file = folder / "id.json"
    if not file.exists():
        write_json(file, {"format": FORMAT, "id": uuid.uuid4().hex[:8]})
    return str(read_versioned(file, FORMAT)["id"])


def _relocate(uri: str, old: str, new: str) -> None:
    with sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool).begin() as database:
        for table, columns in PATH_COLUMNS.items():
            changes = ", ".join(f"{column} = replace({column}, :old, :new)" for column in columns)
            database.execute(sqlalchemy.text(f"UPDATE {table} SET {changes}"), {"old": old, "new": new})
