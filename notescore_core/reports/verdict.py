"""The CV report in a few plain sentences: whether to trust the model, what each stage was worth, where it errs."""

from typing import Any

from notescore_core.config.settings import Pseudo
from notescore_core.exam.exam import Exam
from notescore_core.metrics.bootstrap import FEW_NOTES
from notescore_core.metrics.sampling import LEAST_KAPPA

STAGES = {"mlm": ("MLM", "mlm.epochs=0"), "pseudo": ("Pseudo labelling", "pseudo.rounds=0")}
ITEMS_NAMED = 3
WORTHWHILE = 0.01  # of character F1


def verdict(report: dict[str, Any], exam: Exam) -> list[str]:
    if not report["leakage"]["passed"]:
        return ["The leakage checks failed, so these figures can't be trusted."]
    stages = [_worth(report, name) for name in STAGES if name in report["stages"]]
    return [sentence for sentence in (_fitness(report), *stages, _costs(report, exam)) if sentence]


def costliest(report: dict[str, Any]) -> list[dict[str, Any]]:
    """The items with a wrong decision that moved a total, worst first."""
    return sorted((row for row in report["features"] if _cost(row)), key=_cost, reverse=True)


def _fitness(report: dict[str, Any]) -> str:
    final, remedy = report["stages"][report["final"]], "Mark more notes with `notescore review`."
    measure = "found_f1" if final["char_f1"] is None else "char_f1"  # marks may have no words
    if None in (final[measure], final["kappa"]):
        return f"The held-out notes have too few marks to judge this model. {remedy}"
    if final[measure] <= report["keywords"][measure]:
        return f"This model does not beat a keyword matcher. {remedy}"
    errs = (
        f"it decides {1 - final['found_accuracy']:.1%} of items otherwise than faculty, and kappa is "
        f"{final['kappa']:.3f}, where final grades need {LEAST_KAPPA}"
    )
    if final["kappa"] < LEAST_KAPPA:
        return f"This model is good for drafts only: {errs}. {remedy}"
    if final["notes"] < FEW_NOTES:
        return f"This model looks good enough, but {final['notes']} notes are too few to be sure: {errs}."
    return f"This model is good enough to grade with: {errs}."


def _worth(report: dict[str, Any], name: str) -> str | None:
    (stage, off), row = STAGES[name], report["stages"][name]
    gain = row["gain"]
    if gain["over"] == "keywords" or not gain["interval"]:
        return None
    (low, high), before = gain["interval"], report["stages"][gain["over"]]
    figures = f"character F1 {gain['char_f1']:+.3f} ({low:+.3f} to {high:+.3f})"
    if None not in (row["kappa"], before["kappa"]):
        figures += f" and kappa {row['kappa'] - before['kappa']:+.3f}"
    equal = report["recipe"]["control"] or (name == "pseudo" and Pseudo(**report["recipe"]["pseudo"]).as_long_as_marks)
    figures += f" against {'as much' if equal else 'a shorter'} training without it"
    if low > 0:
        return f"{stage} helps: {figures}."
    if gain["char_f1"] > 0 and high > WORTHWHILE:
        return f"{stage} may help, but these notes are too few to tell: {figures}."
    return f"{stage} {'does harm' if high < 0 else 'shows no clear gain'}: {figures}. `--set {off}` saves its time."


def _costs(report: dict[str, Any], exam: Exam) -> str | None:
    wording = {feature.key: feature.wording for feature in exam.features}
    named = [
        f'{_cost(row):.0f} for "{wording[row["feature_key"]]}" (case {row["case_num"]})'
        for row in costliest(report)[:ITEMS_NAMED]
    ]
    return f"Most points wrongly given or withheld, in 100 notes: {', '.join(named)}." if named else None


def _cost(row: dict[str, Any]) -> float:
    return float(row["points_given"] + row["points_withheld"])
