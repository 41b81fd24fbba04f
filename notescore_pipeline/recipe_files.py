"""Finds a recipe (shipped, in a file, or stored in the home) and applies `--set` to it."""

import difflib
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from notescore_core.config.placement import trains_well
from notescore_core.config.recipe import Recipe, Refresh
from notescore_core.errors import InputError
from notescore_core.exam.home import Home
from notescore_core.files import read_versioned, remove, replacing, write_json

FORMAT = 4
SHIPPED = Path(__file__).with_name("recipes")
Settings = dict[str, Any]


def resolve_recipe(home: Home | None, source: str | None = None, changes: Sequence[str] = ()) -> Recipe:
    """Without a source: the home's stored recipe, else the default for this machine."""
    if not source:
        stored = home and stored_recipe_file(home)
        source = str(stored) if stored and stored.exists() else _default_recipe()
    settings = _read(source, Path())
    for change in changes:
        settings = _merge(settings, _anchor(_parse_change(change), Path()))
    try:
        recipe = Recipe.model_validate(settings)
    except ValidationError as error:
        problems = "\n".join(f"  {_explain(problem)}" for problem in error.errors())
        raise InputError(f"The recipe {source}{' with --set' if changes else ''} is not valid:\n{problems}") from None
    if recipe.refresh != Refresh():
        _check_schedule(recipe.refresh)
    return recipe


def _default_recipe() -> str:
    return "large" if trains_well(resolve_recipe(None, "large")) else "small"


def stored_recipe_file(home: Home) -> Path:
    return home.root / "recipe.json"


def save_recipe(recipe: Recipe, path: Path) -> None:
    write_json(path, {"format": FORMAT, "recipe": recipe.model_dump(mode="json")})


@contextmanager
def storing(recipe: Recipe, home: Home) -> Iterator[None]:
    """Stores the recipe at once, so that a bare `run` goes on after a crash. Bad input puts the earlier one back."""
    path = stored_recipe_file(home)
    earlier = path.read_bytes() if path.exists() else None
    save_recipe(recipe, path)
    try:
        yield
    except InputError:
        if earlier is None:
            remove(path)
        else:
            with replacing(path) as partial:
                partial.write_bytes(earlier)
        raise


def _check_schedule(refresh: Refresh) -> None:
    """Now, because one that Dagster refuses would later keep the whole UI from loading."""
    import dagster as dg

    try:
        dg.ScheduleDefinition(job_name="refresh", cron_schedule=refresh.cron, execution_timezone=refresh.timezone)
    except dg.DagsterInvalidDefinitionError:
        raise InputError(
            f"refresh.cron = {refresh.cron!r} with refresh.timezone = {refresh.timezone!r} is not a schedule. "
            "Give a cron line such as '0 2 * * *' and a zone such as 'Europe/London'."
        ) from None


def _read(source: str, folder: Path, children: tuple[Path, ...] = ()) -> Settings:
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.toml"))}
    path = shipped.get(source) or (folder / source).resolve()
    if not path.is_file():
        raise InputError(f"There is no recipe {source!r}. Name a .toml file, or one of: {', '.join(shipped)}.")
    if path in children:
        raise InputError(f"{path} extends itself. Remove or change its `extends`.")
    try:
        if path.suffix == ".json":
            return _upgraded(read_versioned(path, FORMAT))
        settings = {"name": path.stem, **_anchor(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.parent)}
    except (ValueError, KeyError) as error:
        raise InputError(f"{path} can't be read as a recipe: {error}. It should be TOML, saved as UTF-8.") from None
    parent = settings.pop("extends", None)
    return _merge(_read(str(parent), path.parent, (*children, path)), settings) if parent else settings


def _upgraded(stored: dict[str, Any]) -> Settings:
    """An older format's recipe, with what it meant by the keys that it lacks."""
    recipe = stored["recipe"]
    lacking: Settings = {"train": {}}
    if stored["format"] < 2:
        lacking["train"]["average"] = False
    if stored["format"] < 3 and recipe.get("train", {}).get("swap") == 0:
        lacking["train"]["near_misses"] = 0  # it makes up no text, as the published method does not
    if stored["format"] < 4:
        lacking["pseudo"] = {"second_opinion": False}
        lacking["control"] = False
        lacking["release_from"] = "encoder" if recipe.get("pseudo", {}).get("start") == "encoder" else "fold"
    return _merge(lacking, recipe)


def _parse_change(change: str) -> Settings:
    key, equals, text = (part.strip() for part in change.partition("="))
    if not (key and equals):
        raise InputError(f"--set {change!r} should have the form KEY=VALUE, such as train.epochs=10.")
    value: Any = None if text.lower() == "none" else text  # validation turns text into numbers
    for name in reversed(key.split(".")):
        value = {name: value}
    return dict(value)


def _anchor(settings: Settings, folder: Path) -> Settings:
    """Makes paths absolute, since a stored recipe is read from any working directory."""
    encoder, zero = settings.get("encoder"), settings.get("zero")
    if encoder and isinstance(encoder, str) and (path := folder / Path(encoder).expanduser()).is_dir():
        settings["encoder"] = str(path.resolve())
    if isinstance(zero, dict) and isinstance(zero.get("hostfile"), str):
        zero["hostfile"] = str((folder / zero["hostfile"]).resolve())
    return settings


def _merge(base: Settings, changes: Settings) -> Settings:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged


def _explain(problem: Any) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        value = "" if isinstance(problem["input"], dict) else f" = {problem['input']!r}"
        return f"{key}{value}: {problem['msg']}"
    known = list(flatten(Recipe()))
    close = difflib.get_close_matches(key, known, n=1)
    return f"{key}: unknown key. " + (f"Did you mean {close[0]}?" if close else f"The keys are: {', '.join(known)}.")


def flatten(settings: BaseModel, prefix: str = "") -> Settings:
    """The settings under the dotted keys that `--set` takes."""
    flat: Settings = {}
    for name, value in settings:
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, BaseModel) else {prefix + name: value}
    return flat
