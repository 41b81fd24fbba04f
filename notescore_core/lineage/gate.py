"""Whether a challenger may replace the champion. Reads nothing and changes nothing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl
from scipy.stats import fisher_exact

from notescore_core.exam.coverage import MIN_EXAMPLES
from notescore_core.exam.exam import PAIR, Exam
from notescore_core.lineage.cross_validation import keywords_by_fold
from notescore_core.lineage.probing import Tally
from notescore_core.metrics.bootstrap import DRAWS, FEW_NOTES, holm, loss_p_value
from notescore_core.metrics.breakdown import split_by_case
from notescore_core.metrics.counts import pair_counts, summarize
from notescore_core.statements.near_misses import RIGHT

TOLERANCE = 0.002  # of character F1
FOOLED_TOLERANCE = 0.1  # of the wrong statements; the test alone would leave out the luck of a training seed
SIGNIFICANCE = 0.05  # the chance of calling any case worse when none is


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
    _against_best_earlier(verdict, exam, challenger, earlier)
    return verdict


@dataclass(frozen=True)
class _Match:
    """The challenger's counts and a rival's, on the marked pairs that both held out."""

    ours: pl.DataFrame
    theirs: pl.DataFrame

    @classmethod
    def between(cls, ours: pl.DataFrame, theirs: pl.DataFrame, exam: Exam) -> "_Match":
        shared = exam.independent_labels.join(ours, on=PAIR, how="semi").join(theirs, on=PAIR, how="semi")
        return cls(pair_counts(ours, shared), pair_counts(theirs, shared))

    @property
    def figures(self) -> dict[str, Any]:
        ours, theirs = summarize(self.ours), summarize(self.theirs)
        f1 = "found_f1" if ours["char_f1"] is None else "char_f1"  # yes/no marks have no words to match
        return {"notes": ours["notes"], "challenger_f1": ours[f1], "rival_f1": theirs[f1]}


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
    if figures["challenger_f1"] is None:
        verdict.doubts.append("No note that both it and the champion held out has a yes to compare them by.")
    elif figures["notes"] < FEW_NOTES:
        verdict.doubts.append(
            f"It shares fewer than {FEW_NOTES} held-out notes with the champion: {_describe(figures)}."
        )
    else:
        _within_tolerance(verdict, figures, "the champion")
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


def _against_best_earlier(verdict: Verdict, exam: Exam, challenger: Contender, earlier: Iterable[Contender]) -> None:
    """Without this, a model could lose the tolerance every night. Each rival has its own shared pairs."""
    matches = [
        {"version": rival.version, **_Match.between(challenger.out_of_fold, rival.out_of_fold, exam).figures}
        for rival in earlier
    ]
    if usable := [m for m in matches if m["notes"] >= FEW_NOTES and m["challenger_f1"] is not None]:
        best = verdict.figures["best_earlier"] = max(usable, key=_shortfall)
        _within_tolerance(verdict, best, "the best earlier champion")


def _within_tolerance(verdict: Verdict, figures: dict[str, Any], rival: str) -> None:
    passed = round(_shortfall(figures), 12) <= TOLERANCE
    standing = "holds up against" if passed else f"is more than {TOLERANCE} under"
    verdict.note(passed, f"It {standing} {rival}, version {figures['version']}: {_describe(figures)}.")


def _no_case_is_worse(verdict: Verdict, match: _Match, rubric: pl.DataFrame) -> None:
    ours, theirs = split_by_case(match.ours, rubric), split_by_case(match.theirs, rubric)
    cases = {case: _Match(ours[case], theirs[case]) for case in ours if (ours[case]["tp"] + ours[case]["fn"]).sum()}
    draws = max(DRAWS, 100 * len(cases))  # enough for the smallest p-value to survive the correction
    p_values = holm({case: loss_p_value(rows.ours, rows.theirs, draws) for case, rows in cases.items()})
    figures = verdict.figures["cases"] = {case: {**rows.figures, "p": p_values[case]} for case, rows in cases.items()}
    worse = [case for case in cases if p_values[case] < SIGNIFICANCE]
    for case in worse:
        verdict.objections.append(f"It is worse on case {case}: {_describe(figures[case])} (p = {p_values[case]:.3f}).")
    if not worse:
        verdict.merits.append("No case is worse by more than chance.")


def _shortfall(figures: dict[str, Any]) -> float:
    return float(figures["rival_f1"] - figures["challenger_f1"])


def _describe(figures: dict[str, Any]) -> str:
    return "F1 {challenger_f1:.4f} against {rival_f1:.4f} on {notes} notes".format(**figures)
