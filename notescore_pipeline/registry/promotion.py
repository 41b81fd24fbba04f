"""Every change of champion that notescore makes. The gate runs here, under the registry's lock, whoever asks."""

import filecmp
import getpass
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from mlflow.entities.model_registry import ModelVersion

from notescore_core.errors import InputError
from notescore_core.exam.decisions import now
from notescore_core.exam.home import Home
from notescore_core.files import read_json, read_versioned
from notescore_core.lineage.gate import Contender, Verdict, judge
from notescore_core.parquet import read_table
from notescore_core.scoring.drift import ADVICE
from notescore_pipeline.registry.exports import CHAMPION
from notescore_pipeline.registry.versions import FORMAT, Registry, was_champion

Outcome = Literal["promoted", "refused", "undecided", "forced", "rolled back"]


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


@dataclass(frozen=True)
class Ruling:
    outcome: Outcome
    reasons: list[str]
    figures: dict[str, Any]
    stated_reason: str | None = None  # a person's own words
    by: str = field(default_factory=_user)
    at: str = field(default_factory=now)

    @property
    def promoted(self) -> bool:
        return self.outcome in ("promoted", "forced")


def consider(home: Home, version: str, drift: Sequence[str] = ()) -> Ruling:
    """The lineage's own step. It judges a version once, so a later run never undoes a rollback.

    `drift` holds back only a challenger: without a champion, `score` would use this version all the same.
    """
    registry = Registry(home)
    with registry.lock:
        if decision := _latest_decision(registry, version):
            return decision
        verdict = _run_gate(home, registry, version)
        if deposed := _deposed_twin(registry, version):
            verdict.doubts.append(f"It has the very weights of version {deposed}, which is no longer the champion.")
        if drift and CHAMPION in registry.aliases():
            verdict.doubts += ["The new notes are unlike those that it was measured on.", *drift, ADVICE]
        command = f"notescore promote EXAM {version}"
        if verdict.objections:
            reasons = list(verdict.objections)
            if verdict.figures.get("features", {}).get("new"):
                reasons.append(f"But it knows items that the champion lacks. To use it: {command} --force --reason why")
            decision = Ruling("refused", reasons, verdict.figures)
        elif verdict.doubts:
            decision = Ruling("undecided", [*verdict.doubts, f"To use it: {command}"], verdict.figures)
        else:
            decision = Ruling("promoted", verdict.merits, verdict.figures)
        return _enact(registry, version, decision)


def decided(home: Home, version: str) -> Ruling | None:
    return _latest_decision(Registry(home), version)


def promote(home: Home, version: str, force: bool = False, reason: str | None = None) -> Ruling:
    """A person's request. The gate runs afresh; their word settles its doubts, but only force gets past a refusal."""
    if force and not (reason and reason.strip()):
        raise InputError('--force needs --reason "...", which is recorded on the version with your name and the time.')
    registry = Registry(home)
    with registry.lock:
        version = str(registry.get(version).version)
        if registry.aliases().get(CHAMPION) == version:
            return Ruling("promoted", ["It was the champion already."], {})
        verdict = _run_gate(home, registry, version)
        outcome: Outcome = "promoted" if not verdict.objections else "forced" if force else "refused"
        reasons = verdict.objections or verdict.doubts + verdict.merits
        return _enact(registry, version, Ruling(outcome, reasons, verdict.figures, reason))


def roll_back(home: Home, reason: str | None = None) -> str:
    """Returns to the champion before this one, and gives its version. Each call goes one further back."""
    registry = Registry(home)
    with registry.lock:
        champion, versions = registry.aliases().get(CHAMPION), registry.versions()
        usable = [v for v in registry.succession() if v in versions and registry.has_weights(versions[v])]
        while usable and usable[-1] == champion:
            usable.pop()
        if not usable:
            raise InputError("There is no earlier champion to return to. `notescore promote` takes any kept version.")
        if champion:
            _store(registry, champion, Ruling("rolled back", [f"Version {usable[-1]} took its place."], {}, reason))
        registry.crown(usable)
        return usable[-1]


def _run_gate(home: Home, registry: Registry, version: str) -> Verdict:
    registry.resolve(version)  # refuses a version without weights
    champion = registry.aliases().get(CHAMPION)
    versions = registry.versions()
    earlier = (
        _contender(registry, past)
        for number, past in versions.items()
        if was_champion(past) and number not in (version, champion) and "folder" in past.tags
    )
    reigning = _contender(registry, versions[champion]) if champion else None
    return judge(home.read_exam(), _contender(registry, versions[version]), reigning, earlier)


def _deposed_twin(registry: Registry, version: str) -> str | None:
    """New points or another threshold make a new version of old weights, which must not undo their rollback."""
    versions = registry.versions()
    ours = registry.folder(versions[version]) / "model"
    weights = [file.name for file in ours.glob("*.safetensors")]
    twins = [
        number
        for number, past in versions.items()
        if was_champion(past)
        and registry.has_weights(past)
        and filecmp.cmpfiles(ours, registry.folder(past) / "model", weights)[0] == weights
    ]
    return twins[0] if twins and registry.aliases().get(CHAMPION) not in twins else None


def _contender(registry: Registry, version: ModelVersion) -> Contender:
    folder = registry.folder(version)
    report = read_json(folder / "report.json")
    return Contender(
        str(version.version),
        read_table(folder / "out_of_fold.parquet"),
        read_versioned(folder / "features.json", FORMAT)["examples"],
        report["leakage"]["passed"],
        report.get("near_misses", {}),
    )


def _enact(registry: Registry, version: str, decision: Ruling) -> Ruling:
    """The record comes first, so that the alias never moves without its reason."""
    _store(registry, version, decision)
    if decision.promoted:
        registry.crown([*registry.succession(), version])
    return decision


def _store(registry: Registry, version: str, decision: Ruling) -> None:
    """Each decision gets a tag of its own, so none overwrites the one before."""
    number = len(_decision_tags(registry.get(version))) + 1
    registry.tag(version, f"decision.{number:03}", json.dumps({"format": FORMAT, **asdict(decision)}))
    registry.tag(version, "gate", decision.outcome)


def _decision_tags(version: ModelVersion) -> list[str]:
    return [value for name, value in sorted(version.tags.items()) if name.startswith("decision.")]


def _latest_decision(registry: Registry, version: str) -> Ruling | None:
    """A promotion that was killed before it moved the alias counts for nothing."""
    reigning, found = version == registry.aliases().get(CHAMPION), registry.get(version)
    if not (tags := _decision_tags(found)):
        return None
    stored = json.loads(tags[-1])
    if stored.pop("format") > FORMAT:
        raise InputError(f"A newer notescore decided on version {version}. Upgrade notescore.")
    decision = Ruling(**stored)
    return None if decision.promoted and not (reigning or was_champion(found)) else decision
