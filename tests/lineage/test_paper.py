import numpy as np

from notescore_core.demo.writer import write_demo_exam
from notescore_pipeline.defs import steps
from notescore_pipeline.registry.versions import Registry
from tests.lineage.helpers import notescore, plan_of


def test_the_paper_recipe_does_its_five_steps_and_no_more(tmp_path, tiny_deberta, monkeypatch, capsys):
    exam, jobs, launch = tmp_path / "exam", [], steps.launch
    write_demo_exam(exam, labelled=12, unlabelled=12)
    monkeypatch.setattr(steps, "launch", lambda job, *rest: (jobs.append(job), launch(job, *rest)))
    assert notescore("run", exam, "--recipe", "paper", "--set", f"encoder={tiny_deberta}") == 0
    plan = plan_of(exam)
    adapted = plan.mlm_checkpoint / "model"
    mlm, folds, refinements, release = jobs[0], jobs[1:5], jobs[5:13], jobs[13:]

    assert (mlm.phase.head, mlm.phase.fit.mask, mlm.phase.epochs) == ("mlm", 0.15, 4)
    assert {note.key for note in mlm.phase.notes} == set(plan.unlabelled["note_key"])

    for fold, job in enumerate(folds):
        assert (job.start, job.phase.head, job.phase.epochs, job.phase.fit.learning_rate) == (adapted, "pair", 4, 2e-5)
        assert set(job.phase.trained_on()[0]) == set(plan.labelled["note_key"]) - plan.split.held_out(fold)
        fit = job.phase.fit
        assert (fit.positive_weight, fit.absent_pairs, fit.splice, fit.mask, fit.average) == (1, "all", 0, 0, False)

    pairs = plan.pseudo_labels(0, "s000").summary["pairs"]
    for fold, (pseudo, true) in enumerate(zip(refinements[::2], refinements[1::2], strict=True)):
        targets = np.concatenate([example.targets[:, example.known].ravel() for example in pseudo.phase.pseudo])
        assert set(targets) <= {0, 1}
        assert 0.35 < sum(example.known.sum() for example in pseudo.phase.pseudo) / pairs < 0.65
        assert (pseudo.start, pseudo.phase.epochs, list(pseudo.phase.examples)) == (adapted, 1, [])
        assert (true.start, true.phase.epochs, true.phase.trained_on()) == (
            pseudo.out,
            4,
            folds[fold].phase.trained_on(),
        )

    assert [len(job.phase.examples) for job in release] == [0, 12]
    assert plan.cv_report.summary["final"] == "pseudo"
    assert plan.cv_report.summary["leakage"]["passed"]
    assert '"threshold": 0.5' in (plan.cv_report / "calibration.json").read_text()

    # The paper's tables reuse all of that, and add only the plain arm.
    (tmp_path / "second.toml").write_text('extends = "paper"\n[train]\nepochs = 1\n[pseudo]\nrounds = 0\n')
    jobs.clear()
    recipes = ["--recipe", "paper", "--recipe", tmp_path / "second.toml"]
    assert notescore("reproduce", exam, *recipes, "--set", f"encoder={tiny_deberta}") == 0
    assert [job.phase.epochs for job in jobs] == [4] * 4 + [1] * 4
    rows = {line[:44].strip(): line[44:].split() for line in capsys.readouterr().out.splitlines()}
    assert rows["+ MLM + pseudo labels"] == [f"{plan.cv_report.summary['char_f1']:.4f}", "0.8911"]
    assert rows["plain"][0] != "-"
    assert rows[f"second ({tiny_deberta.name})"][1] == "-"
    assert list(Registry(plan.home).versions()) == ["1"]
