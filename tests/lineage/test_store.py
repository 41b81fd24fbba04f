import threading

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from notescore_core.errors import InputError
from notescore_core.files import write_json
from notescore_core.lineage.shards import SHARDS, extend_shards
from notescore_core.lineage.store import Output, prune


def test_a_failed_build_is_not_done_and_keeps_its_checkpoints(tmp_path):
    output = Output(tmp_path, "stage", "key")

    def fail(out):
        (out / "half").touch()
        (output.scratch / "checkpoint").touch()
        raise RuntimeError

    with pytest.raises(RuntimeError):
        output.build(fail)
    assert not output.done
    output.build(lambda out: {"resumed": (output.scratch / "checkpoint").exists(), "half": (out / "half").exists()})
    assert output.summary == {"resumed": True, "half": False}
    assert not output.scratch.exists()


def test_an_output_is_built_once_however_many_ask(tmp_path):
    output, calls = Output(tmp_path, "stage", "key"), []
    threads = [threading.Thread(target=output.build, args=[lambda out: calls.append(out) or {}]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(calls) == 1


def test_pruning_keeps_what_is_named_finished_or_not(tmp_path):
    kept, old, started, abandoned = (Output(tmp_path, "stage", key) for key in "abcd")
    for output in kept, old:
        output.build(lambda out: {})
    for output in started, abandoned:
        output.scratch.mkdir()
    prune(tmp_path, {kept.name, started.name})
    assert sorted([*tmp_path.glob("assets/*/*"), *tmp_path.glob("work/*/*")]) == [kept.folder, started.scratch]


def test_a_newer_format_is_refused(tmp_path):
    output = Output(tmp_path, "stage", "key")
    write_json(output.folder / "summary.json", {"format": 99})
    with pytest.raises(InputError, match="Upgrade"):
        _ = output.summary


@given(st.lists(st.sets(st.integers(0, 40), min_size=1), max_size=4), st.integers(1, 9))
def test_shards_only_grow_and_hold_each_note_once(deliveries, size):
    table, seen = SHARDS.to_frame(), set()
    for delivery in deliveries:
        notes = pl.DataFrame({"note_key": list(map(str, delivery)), "case_num": [str(n % 3) for n in delivery]})
        grown, seen = extend_shards(table, notes, size), seen | delivery
        assert grown[: table.height].equals(table)
        assert set(grown[table.height :]["shard"]).isdisjoint(table["shard"])
        assert sorted(map(int, grown["note_key"])) == sorted(seen)
        assert grown["shard"].value_counts()["count"].max() <= size
        table = grown
