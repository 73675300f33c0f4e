from itertools import pairwise

from hypothesis import example, given
from hypothesis import strategies as st

from heedful.text.windows import paired_windows, windows

counts = st.integers(0, 400)


def assert_each_token_is_owned_once_by_a_window_that_reads_it(found, count):
    tokens = range(count)
    assert [token for window in found for token in tokens[window.owned]] == list(tokens)
    assert all(set(tokens[window.owned]) <= set(tokens[window.read]) for window in found)


@given(counts, st.integers(1, 60))
def test_windows_fit_overlap_and_cover_the_text(count, size):
    found = windows(count, size)
    assert_each_token_is_owned_once_by_a_window_that_reads_it(found, count)
    assert all(window.read.stop - window.read.start == min(size, count) for window in found)
    assert all(a.read.stop - b.read.start >= size // 4 for a, b in pairwise(found))
    assert (len(found) == 1) == (count <= size)


@example(9, 0, 4)
@given(counts, counts, st.integers(2, 200))
def test_paired_windows_share_the_room_and_cover_both_texts(first, second, room):
    found = paired_windows(first, second, room)
    for side, count in zip(zip(*found, strict=True), (first, second), strict=True):
        assert_each_token_is_owned_once_by_a_window_that_reads_it(side, count)
    assert all(sum(w.read.stop - w.read.start for w in pair) <= room for pair in found)
    assert (len(found) == 1) == (first + second <= room)
