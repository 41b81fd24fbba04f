import dagster as dg

from notescore_core.errors import InputError
from notescore_pipeline.runner.refresh import failure_alert


def test_a_failed_run_is_told_to_the_configured_command_as_text(tmp_path, monkeypatch):
    @dg.op
    def read():
        raise InputError("train.csv, row 5: $(touch injected)")

    @dg.job
    def nightly():
        read()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NOTESCORE_ON_FAILURE", "sort > told.txt")
    instance = dg.DagsterInstance.ephemeral()
    result = nightly.execute_in_process(instance=instance, raise_on_error=False)
    context = dg.build_run_status_sensor_context(
        "failure_alert", result.get_run_failure_event(), instance, result.dagster_run
    )
    failure_alert(context.for_run_failure())
    told = (tmp_path / "told.txt").read_text()
    assert result.run_id in told
    assert "train.csv, row 5: $(touch injected)" in told
    assert not (tmp_path / "injected").exists()
