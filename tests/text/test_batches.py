from itertools import count, islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful.text.batches import batches, regroup


def negating(at_once):
    return lambda parts: (-x for batch in batches(parts, lambda _: 1, at_once) for x in batch)


@given(st.lists(st.integers(1, 9)), st.integers(1, 20), st.none() | st.integers(1, 4))
def test_batches_keep_the_order_and_close_at_either_limit(sizes, tokens, most):
    found = list(batches(sizes, int, tokens, most))
    assert [size for batch in found for size in batch] == sizes
    assert all(0 < len(b) <= (most or len(b)) and sum(b[:-1]) < tokens for b in found)


@given(st.lists(st.lists(st.integers(), max_size=3)), st.integers(1, 6))
def test_each_item_gets_the_answers_to_its_own_parts(items, at_once):
    expected = [(index, [-part for part in parts]) for index, parts in enumerate(items)]
    assert list(regroup(enumerate(items), negating(at_once))) == expected


@pytest.mark.parametrize("parts", [lambda n: [n], lambda n: [], lambda n: [] if n else [n]])
def test_an_endless_stream_gives_results_even_if_its_items_have_no_parts(parts):
    numbers = count()
    results = regroup(((n, parts(n)) for n in numbers), negating(8))
    assert [item for item, _ in islice(results, 20)] == list(range(20))
    assert next(numbers) < 5000


def test_items_before_an_unreadable_one_are_finished_first():
    results = regroup(((text, [int(text)]) for text in ("1", "2", "three")), negating(8))
    assert list(islice(results, 2)) == [("1", [-1]), ("2", [-2])]
    with pytest.raises(ValueError, match="three"):
        next(results)
