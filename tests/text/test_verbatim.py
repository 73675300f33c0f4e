import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful.text.verbatim import shield, verbatim

_PIECES = ["{x}", "%s", "🦉", "X", "X1", "1", "2", " ", "a", ".", "<b>", "www.a.org", "`", "²", "Ł"]


def lacks(text):
    return "🦉" in text or "Ł" in text


def shielded(text):
    return shield(text, verbatim(text, lacks))


@pytest.mark.parametrize(
    "kept",
    [
        "https://example.org/a_(b)?c=1",
        "ada.l+x@example.co.uk",
        *("{name}", "${name}", "{{ user name }}", "%(count)d", "%1$s"),
        *('<a href="x">', "`rm -r`", "🦉 🦉", "Łódź", "10²", "H₂O", "™"),
    ],
)
def test_addresses_placeholders_and_unknown_characters_are_kept_whole(kept):
    assert list(shielded(f"Please see {kept}, then go.").kept.values()) == [kept]


@pytest.mark.parametrize(
    "text", ["It rose 5% in May.", "If a < b and c > d.", "{" * 50_000], ids=len
)
def test_ordinary_text_is_left_to_the_model(text):
    assert verbatim(text, lacks) == []


@given(st.lists(st.sampled_from(_PIECES), max_size=30).map("".join))
def test_a_copied_text_is_restored_exactly(text):
    found = shielded(text)
    assert not lacks(found.text)
    assert found.restore(found.text) == text


def test_stand_ins_may_change_places_but_not_vanish_or_repeat():
    found = shielded("{a} before {b}")
    assert found.restore("X2 nach X1") == "{b} nach {a}"
    assert found.restore("X1 vor") is None
    assert found.restore("X1 X1 vor X2") is None
