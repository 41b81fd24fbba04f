from hypothesis import given
from hypothesis import strategies as st

from notescore_core.training.batching import cut_steps, deal_passes

lengths = st.lists(st.integers(1, 512), min_size=1, max_size=60)


@given(lengths, st.integers(1, 3000), st.booleans())
def test_steps_hold_every_row_once_within_a_row_of_the_budget(lengths, budget, largest_first):
    steps = cut_steps(lengths, budget, largest_first)

    assert sorted(row for step in steps for row in step) == list(range(len(lengths)))
    assert all(0 < sum(lengths[row] for row in step) <= budget + max(lengths) for step in steps)


@given(lengths, st.integers(1, 3000))
def test_the_costliest_steps_come_first(lengths, budget):
    costs = [sum(lengths[row] ** 2 for row in step) for step in cut_steps(lengths, budget, largest_first=True)]

    assert costs[:2] == sorted(costs)[-2:]


def test_no_small_step_is_left_over():
    assert [len(step) for step in cut_steps([10] * 21, 100)] == [7, 7, 7]
    assert cut_steps([], 100) == []


@given(lengths, st.integers(1, 3000), st.integers(1, 8))
def test_ranks_get_equally_many_passes_of_about_equal_size(lengths, budget, ranks):
    by_rank = deal_passes(lengths, budget, ranks)

    passes = [rows for share in by_rank for rows in share]
    loads = [sum(lengths[row] for row in rows) for rows in passes]
    assert len(by_rank) == ranks and len({len(share) for share in by_rank}) == 1
    assert sorted(row for rows in passes for row in rows) == list(range(len(lengths)))
    assert all(load <= budget or len(rows) == 1 for rows, load in zip(passes, loads, strict=True))
    assert max(loads) - min(loads) <= max(lengths)
