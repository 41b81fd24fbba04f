"""Whether a challenger may replace the champion. Reads nothing and changes nothing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from heapq import nlargest
from typing import Any

import polars as pl
from scipy.stats import fisher_exact

from notescore_core.exam.coverage import MIN_EXAMPLES
from notescore_core.exam.exam import Exam
from notescore_core.lineage.cross_validation import keywords_by_fold
from notescore_core.lineage.probing import Tally
from notescore_core.metrics.bootstrap import DRAWS, FEW_NOTES, holm, loss_p_value
from notescore_core.metrics.breakdown import split_by_case
from notescore_core.metrics.counts import summarize
from notescore_core.metrics.paired import paired_counts
from notescore_core.statements.near_misses import RIGHT

TOLERANCE = 0.002  # of F1: a smaller loss passes, however certain
LARGE_LOSS = 0.02  # a larger one never passes unseen, however uncertain
EARLIER_RIVALS = 5  # a year of nightly champions would make the test slow, and its correction would blunt it
FOOLED_TOLERANCE = 0.1  # of the wrong statements; the test alone would leave out the luck of a training seed
SIGNIFICANCE = 0.01  # an equal model has to pass several tests, and should fail any of them under one time in twenty


@dataclass(frozen=True)
class Contender:
    version: str
    out_of_fold: pl.DataFrame  # predictions, with each note's `fold`
    examples: Mapping[str, int]  # for each item key that it knows, the marked examples that it trained on
    leakage_passed: bool
    near_misses: Tally = field(default_factory=dict)  # empty for a version from before they were counted


@dataclass
class Verdict:
    """A challenger with neither objections nor doubts passes. A person may overrule doubts without force."""

    objections: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    merits: list[str] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)

    def note(self, passed: bool, finding: str) -> None:
        (self.merits if passed else self.objections).append(finding)


def judge(exam: Exam, challenger: Contender, champion: Contender | None, earlier: Iterable[Contender] = ()) -> Verdict:
    """Measured against the exam's marks as they are now, not as they were when each version was trained."""
    verdict = Verdict()
    if not challenger.leakage_passed:
        verdict.objections.append("Its leakage checks did not pass, so its cross-validated figures can't be trusted.")
    if champion is None:
        _against_keywords(verdict, exam, challenger)
    else:
        _keeps_features(verdict, exam, challenger, champion)
        _against_champion(verdict, exam, challenger, champion)
        _no_easier_to_fool(verdict, challenger, champion)
    _against_earlier(verdict, exam, challenger, earlier)
    return verdict


@dataclass(frozen=True)
class _Match:
    """The challenger's counts and a rival's, on the marked pairs that both held out."""

    ours: pl.DataFrame
    theirs: pl.DataFrame

    @classmethod
    def between(cls, ours: pl.DataFrame, theirs: pl.DataFrame, exam: Exam) -> "_Match":
        counts = paired_counts(ours, theirs, exam.independent_labels)
        if (counts[0]["tp"] + counts[0]["fn"]).sum():
            return cls(*counts)
        gold, said = pl.col("gold"), pl.col("predicted")  # yes/no marks have no words to match, so a pair counts as one
        return cls(*(each.with_columns(tp=gold & said, fp=~gold & said, fn=gold & ~said) for each in counts))

    @cached_property
    def figures(self) -> dict[str, Any]:
        ours, theirs = summarize(self.ours), summarize(self.theirs)
        return {"notes": ours["notes"], "challenger_f1": ours["char_f1"], "rival_f1": theirs["char_f1"]}

    @property
    def has_a_yes(self) -> bool:
        return self.figures["challenger_f1"] is not None


def _against_keywords(verdict: Verdict, exam: Exam, challenger: Contender) -> None:
    keywords = keywords_by_fold(exam, challenger.out_of_fold.select("note_key", "fold").unique())
    figures = verdict.figures["keywords"] = _Match.between(challenger.out_of_fold, keywords, exam).figures
    if figures["challenger_f1"] is None:
        verdict.objections.append("No held-out note has a yes to measure it by. Mark notes, then run again.")
    elif figures["challenger_f1"] > figures["rival_f1"]:
        verdict.merits.append(f"It beats a keyword matcher: {_describe(figures)}.")
    else:
        verdict.objections.append(
            f"It does not beat a keyword matcher: {_describe(figures)}. Mark more notes, then run again."
        )


def _keeps_features(verdict: Verdict, exam: Exam, challenger: Contender, champion: Contender) -> None:
    """Comparing F1 can't show this: an item whose marks have vanished has no pairs to be wrong on."""
    keys = [
        key
        for key, count in champion.examples.items()
        if key not in challenger.examples or (count >= MIN_EXAMPLES and not challenger.examples[key])
    ]
    lost = exam.rubric.filter(pl.col("feature_key").is_in(keys))
    verdict.figures["features"] = {"lost": lost.height, "new": len(challenger.examples.keys() - champion.examples)}
    if lost.height:
        examples = [f"{num} of case {case}" for num, case in lost.select("feature_num", "case_num").head(5).rows()]
        verdict.objections.append(
            f"It has lost {lost.height} of the rubric's items that the champion learned: {', '.join(examples)}"
            + (" and more." if lost.height > len(examples) else ".")
        )


def _against_champion(verdict: Verdict, exam: Exam, challenger: Contender, champion: Contender) -> None:
    match = _Match.between(challenger.out_of_fold, champion.out_of_fold, exam)
    figures = verdict.figures["champion"] = {"version": champion.version, **match.figures}
    if not match.has_a_yes:
        verdict.doubts.append("No note that both it and the champion held out has a yes to compare them by.")
    elif figures["notes"] < FEW_NOTES:
        verdict.doubts.append(
            f"It shares fewer than {FEW_NOTES} held-out notes with the champion: {_describe(figures)}."
        )
    else:
        figures |= _tested({champion.version: match})[champion.version]
        _holds_up(verdict, figures, "the champion")
        _no_case_is_worse(verdict, match, exam.rubric)


def _no_easier_to_fool(verdict: Verdict, challenger: Contender, champion: Contender) -> None:
    """By the model alone: the checks are the same for both, and would hide most of a difference."""
    table = [_wrong_statements(contender.near_misses) for contender in (challenger, champion)]
    if not all(map(sum, table)):
        return
    ours, theirs = (credited / (credited + refused) for credited, refused in table)
    p_value = float(fisher_exact(table, alternative="greater").pvalue)
    verdict.figures["near_misses"] = {"challenger": ours, "champion": theirs, "p": p_value}
    worse = p_value < SIGNIFICANCE and ours - theirs > FOOLED_TOLERANCE
    standing = "clearly more than" if worse else "against"
    verdict.note(not worse, f"It credits {ours:.0%} of wrong statements, {standing} the champion's {theirs:.0%}.")


def _wrong_statements(tally: Tally) -> tuple[int, int]:
    """How many the model credited, and how many it refused."""
    wrong = [counts for kind, counts in tally.items() if kind != RIGHT]
    return sum(counts["model"] for counts in wrong), sum(counts["statements"] - counts["model"] for counts in wrong)


def _against_earlier(verdict: Verdict, exam: Exam, challenger: Contender, earlier: Iterable[Contender]) -> None:
    """Without this, a model could lose a little every night. Each rival has its own shared pairs."""
    matches = {rival.version: _Match.between(challenger.out_of_fold, rival.out_of_fold, exam) for rival in earlier}
    usable = [version for version, each in matches.items() if each.has_a_yes and each.figures["notes"] >= FEW_NOTES]
    strongest = nlargest(EARLIER_RIVALS, usable, key=lambda version: _shortfall(matches[version].figures))
    tested = _tested({version: matches[version] for version in strongest})
    if rivals := [{"version": version, **figures} for version, figures in tested.items()]:
        best = verdict.figures["best_earlier"] = max(rivals, key=lambda each: (_is_worse(each), _shortfall(each)))
        _holds_up(verdict, best, "the best earlier champion")


def _holds_up(verdict: Verdict, figures: dict[str, Any], rival: str) -> None:
    finding = f"{rival}, version {figures['version']}: {_describe(figures)}"
    if _is_worse(figures):
        verdict.objections.append(f"It is clearly under {finding}.")
    elif _shortfall(figures) > LARGE_LOSS:
        verdict.doubts.append(f"It is well under {finding}. These notes are too few to tell that from chance.")
    else:
        verdict.merits.append(f"It holds up against {finding}.")


def _no_case_is_worse(verdict: Verdict, match: _Match, rubric: pl.DataFrame) -> None:
    ours, theirs = split_by_case(match.ours, rubric), split_by_case(match.theirs, rubric)
    matches = {case: _Match(ours[case], theirs[case]) for case in ours}
    cases = verdict.figures["cases"] = _tested({case: each for case, each in matches.items() if each.has_a_yes})
    worse = [f"It is worse on case {case}: {_describe(each)}." for case, each in cases.items() if _is_worse(each)]
    verdict.objections += worse
    if not worse:
        verdict.merits.append("No case is worse by more than chance.")


def _tested(matches: Mapping[str, _Match]) -> dict[str, dict[str, Any]]:
    """Each one's figures, and `p`: the chance of so great a loss between equal models, in any of these matches."""
    draws = max(DRAWS, 500 * len(matches))  # enough for the smallest p-value to survive the correction
    p_values = holm({name: loss_p_value(match.ours, match.theirs, draws) for name, match in matches.items()})
    return {name: {**match.figures, "p": p_values[name]} for name, match in matches.items()}


def _is_worse(figures: dict[str, Any]) -> bool:
    return _shortfall(figures) > TOLERANCE and figures["p"] < SIGNIFICANCE


def _shortfall(figures: dict[str, Any]) -> float:
    return float(figures["rival_f1"] - figures["challenger_f1"])


def _describe(figures: dict[str, Any]) -> str:
    chance = f" (p = {figures['p']:.3f})" if "p" in figures and _shortfall(figures) > 0 else ""
    return "F1 {challenger_f1:.4f} against {rival_f1:.4f} on {notes} notes".format(**figures) + chance
