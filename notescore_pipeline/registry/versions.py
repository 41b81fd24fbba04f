"""The exam's model versions. MLflow holds the numbers and the aliases; the files stay in the home."""

import json
import re
import shutil
import uuid
from pathlib import Path

from mlflow import MlflowException
from mlflow.entities.model_registry import ModelVersion

from notescore_core.errors import InputError
from notescore_core.exam.home import Home
from notescore_core.files import remove, replacing, write_json
from notescore_pipeline.registry.exports import CHAMPION, Resolved, resolve_folder
from notescore_pipeline.registry.mlflow_store import open_store, store_lock

FORMAT = 1
KEPT_CHALLENGERS = 3
LONGEST_SUCCESSION = 500  # what fits in a tag
UNREGISTERED = "unregistered"  # marks a folder until a version names it
RECORDS = ("out_of_fold.parquet", "trained_on.parquet", "report.json", "report.html")


class Registry:
    def __init__(self, home: Home) -> None:
        self._root = home.root
        self._store = open_store(home.root / "mlflow")
        self._client, self.name = self._store.client, self._store.name
        self.lock = store_lock(self._store.folder, "registry")  # held for every change

    def register(self, release_folder: Path, key: str, run_id: str | None) -> str:
        """The version for `key`, made if there is none. It needs nothing from `release_folder` afterwards."""
        with self.lock:
            if version := self.version_of(key):
                return version
            folder = self._store.folder / "versions" / uuid.uuid4().hex[:12]
            with replacing(folder) as partial:
                partial.mkdir()
                (partial / UNREGISTERED).touch()
                _pack(release_folder, partial)
            if not self._client.search_registered_models(f"name = '{self.name}'"):
                self._client.create_registered_model(self.name)
            created = self._client.create_model_version(
                self.name,
                (folder / "model").as_uri(),
                run_id,
                tags={"key": key, "folder": folder.relative_to(self._root).as_posix()},
                description=f"Cross-validation report: {(folder / 'report.html').as_uri()}",
            )
            (folder / UNREGISTERED).unlink()
            return str(created.version)

    def version_of(self, key: str) -> str | None:
        """The version made from `key`, unless it has been pruned."""
        made = self._client.search_model_versions(f"name = '{self.name}' AND tags.key = '{key}'")
        return next((str(version.version) for version in made if self.has_weights(version)), None)

    def versions(self) -> dict[str, ModelVersion]:
        """Newest first."""
        found = self._client.search_model_versions(f"name = '{self.name}'", order_by=["version_number DESC"])
        return {str(version.version): version for version in found}

    def get(self, version: str) -> ModelVersion:
        if not re.fullmatch(r"[0-9]{1,9}", version):
            raise self._unknown(version)
        try:
            return self._client.get_model_version(self.name, version)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            raise self._unknown(version) from None

    def resolve(self, ref: str = CHAMPION) -> Resolved:
        """`ref` is an alias, a version or an exported folder. Until there is a champion, the newest version drafts."""
        if exported := resolve_folder(ref):
            return exported
        number = self.aliases().get(ref, ref)
        version = self.get(next(iter(self.versions()), ref) if number == CHAMPION else number)
        if not self.has_weights(version):
            raise InputError(
                f"Version {version.version} has no weights in {self._root}: only those of past champions and the last "
                f"{KEPT_CHALLENGERS} challengers are kept. {self._choices()}"
            )
        draft = number == CHAMPION or not was_champion(version)
        return Resolved(str(version.version), self.folder(version) / "model", draft)

    def champion_folder(self) -> Path | None:
        """Where its model is, or was until it was pruned."""
        champion = self.aliases().get(CHAMPION)
        return self.folder(self.get(champion)) / "model" if champion else None

    def folder(self, version: ModelVersion) -> Path:
        """Relative to the home, so a moved or copied home uses its own files."""
        if "folder" not in version.tags:
            raise InputError(f"Version {version.version} was not registered by notescore. {self._choices()}")
        return self._root / version.tags["folder"]

    def has_weights(self, version: ModelVersion) -> bool:
        return "folder" in version.tags and (self.folder(version) / "model").is_dir()

    def tag(self, version: str, name: str, value: str) -> None:
        self._client.set_model_version_tag(self.name, version, name, value)

    def aliases(self) -> dict[str, str]:
        return self._read_model()[0]

    def succession(self) -> list[str]:
        """The champions that a rollback can return to, oldest first, and last the present one."""
        return self._read_model()[1]

    def crown(self, succession: list[str]) -> None:
        """Moves the alias to the last of `succession`."""
        with self.lock:
            self._client.set_registered_model_alias(self.name, CHAMPION, succession[-1])
            self._record(succession)

    def prune(self) -> list[str]:
        """Deletes the weights of older challengers, and returns their versions. Their reports and decisions stay."""
        with self.lock:
            aliased = self.aliases().values()
            versions = [version for version in self.versions().values() if "folder" in version.tags]
            kept = [version for version in versions if not was_champion(version)][:KEPT_CHALLENGERS]
            kept += [version for version in versions if was_champion(version) or str(version.version) in aliased]
            in_use = set(map(self.folder, kept))  # a version copied in MLflow shares its original's folder
            older = [v for v in versions if self.folder(v) not in in_use and self.has_weights(v)]
            for folder in set(map(self.folder, older)):
                (folder / "model").rename(folder / "pruned")  # first, so that a crash leaves no half model
            for version in older:
                self.tag(str(version.version), "pruned", "true")
            # Only folders that a crash left: one that is merely unknown may belong to another MLflow store.
            unfinished = {marker.parent for marker in self._store.folder.glob(f"versions/*/{UNREGISTERED}")}
            unfinished -= set(map(self.folder, versions))
            for folder in (*self._store.folder.glob("versions/*/pruned"), *unfinished):
                remove(folder)
            return [str(version.version) for version in older]

    def _read_model(self) -> tuple[dict[str, str], list[str]]:
        """The alias is the truth: where someone has moved it in MLflow, the succession follows."""
        with self.lock:
            try:
                model = self._client.get_registered_model(self.name)
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                return {}, []
            aliases = {alias: str(version) for alias, version in model.aliases.items()}
            succession = json.loads(model.tags.get("succession", "[]"))
            if CHAMPION in aliases and succession[-1:] != [aliases[CHAMPION]]:
                succession.append(aliases[CHAMPION])
                self._record(succession)
            return aliases, succession

    def _record(self, succession: list[str]) -> None:
        self.tag(succession[-1], "was_champion", "true")
        self._client.set_registered_model_tag(self.name, "succession", json.dumps(succession[-LONGEST_SUCCESSION:]))

    def _unknown(self, ref: str) -> InputError:
        if not self.versions():
            return InputError(f"The home {self._root} has no model yet. Train one with `notescore run`.")
        return InputError(f"There is no model {ref!r}: it is not a version, an alias or a folder. {self._choices()}")

    def _choices(self) -> str:
        usable = [number for number, version in self.versions().items() if self.has_weights(version)]
        return f"Choose one of these versions: {', '.join(usable[:10])}." if usable else "Train one: `notescore run`."


def trained_home(exam: Path, home: Path | None) -> Home:
    """For commands that only make sense after a run, and so should not leave a new home behind."""
    if found := Home.find(exam, home):
        return found
    raise InputError(f"{exam} has no model yet. Train one with `notescore run`, or name its home with --home.")


def _pack(release: Path, folder: Path) -> None:
    """The model, and beside it the records that the gate needs and that outlive its weights."""
    # Imported here, so that resolving a version stays quick.
    from notescore_core.scoring.scorer import Scorer
    from notescore_pipeline.registry.mlflow_model import save_mlflow_model

    scorer = Scorer.load(release / "model")
    save_mlflow_model(scorer, folder / "model")
    shutil.copy(release / "trained_on.parquet", folder / "model")
    for record in RECORDS:
        shutil.copy(release / record, folder)
    examples = {feature.key: scorer.examples.get(feature.key, 0) for feature in scorer.card.features}
    write_json(folder / "features.json", {"format": FORMAT, "examples": examples})


def was_champion(version: ModelVersion) -> bool:
    return "was_champion" in version.tags
