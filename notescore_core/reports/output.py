"""The folder that `score` writes. The user's own files may lie in it too, so it keeps a list of those it wrote."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from notescore_core.errors import InputError, NotescoreError
from notescore_core.files import read_versioned, remove, write_json
from notescore_core.grades.scored import DATA, RECORD

FORMAT = 1
PRIVATE_FOLDER, PRIVATE_FILE = 0o700, 0o600

Digests = dict[str, list[str]]  # by file name; two, where a swap was cut short


class OutputFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.remarks: list[str] = []  # for the user
        self._data = path / DATA
        self._list = self._data / "files.json"
        self._lock = FileLock(self._data / ".lock")

    def check(self, names: Iterable[str]) -> None:
        """Refuses if a file of one of these names would overwrite somebody else's."""
        ours = self._ours()
        files = [self.path / name for name in names if name not in ours]
        folders = {folder for file in files for folder in file.parents} | {self.path, self._data}
        taken = [file for file in files if file.exists()] + [folder for folder in folders if folder.is_file()]
        if taken:
            raise InputError(
                f"{taken[0]} is in the way, and notescore did not write it. Move it, or use another --out."
            )

    def wrote(self, name: str) -> bool:
        """Whether the file of this name is just as we left it."""
        return (self.path / name).is_file() and _digest(self.path / name) in self._ours().get(name, [])

    @contextmanager
    def locked(self) -> Iterator[None]:
        for folder in (self.path, self._data):
            folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        with self._lock:
            yield

    @contextmanager
    def rewriting(self, only: str | None = None) -> Iterator[Path]:
        """Yields an empty folder, whose files then take the place of all of ours, or of the `only` one."""
        work = self._data / ".partial"
        with self.locked():
            remove(work)
            for folder in (work, work / "new"):
                folder.mkdir(PRIVATE_FOLDER)
            try:
                yield work / "new"
                self._install(work / "new", work / "old", only)
            finally:
                remove(work)

    def _install(self, incoming: Path, outgoing: Path, only: str | None) -> None:
        # On some drives macOS keeps a ._ file beside each file, and moves the two together.
        files = [path for path in incoming.rglob("*") if path.is_file() and not path.name.startswith("._")]
        new = {path.relative_to(incoming).as_posix(): _digest(path) for path in files}
        self.check(new)
        self._close(files)
        ours = self._ours()
        replaced = [name for name in ours if only in (None, name)]
        old = {name: _digest(self.path / name) for name in replaced if (self.path / name).is_file()}
        unchanged = {name for name in old if old[name] == new.get(name)} - {RECORD}
        edited = {name: self._aside(name) for name in old if old[name] not in ours[name]}
        # All the old files leave before a new one comes, so even a kill leaves no mix of the two.
        leaving = sorted(old.keys() - unchanged, key=lambda name: name != RECORD)
        coming = sorted(new.keys() - unchanged, key=lambda name: name == RECORD)
        self._save(ours | {name: [*ours.get(name, []), digest] for name, digest in new.items()})
        try:
            _move_all(
                [(self.path / name, edited.get(name, outgoing / name)) for name in leaving]
                + [(incoming / name, self.path / name) for name in coming]
            )
        except OSError as error:
            self._save(ours)
            raise NotescoreError(
                f"The files in {self.path} were left as they were: {error}. If one is open in Excel, close it."
            ) from error
        kept = {name: ours[name] for name in ours.keys() - set(replaced)}
        self._save(kept | {name: [digest] for name, digest in new.items()})
        self._close([self.path / name for name in (*kept, *new)] + [self._list])
        self.remarks += [f"{name} had been edited, so it was kept as {path}." for name, path in edited.items()]
        for folder in {(self.path / name).parent for name in leaving} - {self.path}:
            with suppress(OSError):  # unless it still holds something
                folder.rmdir()

    def _close(self, paths: list[Path]) -> None:
        """To other accounts. The folder itself may be one that the user made and shares, so each of ours is closed."""
        for path in {*paths, *(path.parent for path in paths)} - {self.path}:
            with suppress(FileNotFoundError, PermissionError):  # a FAT drive has no modes
                path.chmod(PRIVATE_FOLDER if path.is_dir() else PRIVATE_FILE)

    def _aside(self, name: str) -> Path:
        path = self.path / name
        return path.with_stem(f"{path.stem}.edited-{datetime.now():%Y%m%d-%H%M%S-%f}")

    def _ours(self) -> Digests:
        files: Digests = read_versioned(self._list, FORMAT)["files"] if self._list.is_file() else {}
        # The folder may have come from somebody else, and its list must not reach outside it.
        return {name: files[name] for name in files if not Path(name).anchor and ".." not in Path(name).parts}

    def _save(self, files: Digests) -> None:
        write_json(self._list, {"format": FORMAT, "files": files})


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Makes every move, or takes them all back."""
    with ExitStack() as undo:
        for source, target in moves:
            target.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
            source.rename(target)
            undo.callback(target.rename, source)
        undo.pop_all()
