from itertools import count, islice

import pytest

import heedful
from heedful import HeedfulError
from tests.support import GPT2, T5, loaded, small_checkpoint

JOBS = {
    "translate": (T5, {"to": "de", "beam": 1, "max_tokens": 3}),
    "summarize": (T5, {"beam": 1, "max_tokens": 3}),
    "generate": (GPT2, {"max_tokens": 2}),
    "score": (GPT2, {}),
    "classify": ("classify", {}),
    "tag": ("tag", {}),
    "fill": ("fill", {}),
    "answer": ("answer", {"context": "Ada saw two dogs."}),
    "embed": ("embed", {}),
}


@pytest.mark.parametrize("job", JOBS)
def test_an_endless_input_is_read_only_as_far_as_needed(job):
    (name, options), numbers = JOBS[job], count()
    texts = (f"I saw {n} [MASK]." for n in numbers)
    results = getattr(heedful, job).each(texts, model=loaded(name), batch_size=2, **options)
    assert len(list(islice(results, 3))) == 3
    assert next(numbers) <= 6


@pytest.mark.parametrize("job", JOBS)
def test_blank_items_each_get_a_result(job):
    name, options = JOBS[job]
    assert len(getattr(heedful, job)(["", " "], model=loaded(name), **options)) == 2


def test_results_keep_their_order_across_batches():
    texts = ["A joy." if n % 3 else "Awful, " * (n + 1) for n in range(30)]
    results = heedful.classify(iter(texts), model=loaded("classify"), batch_size=4)
    assert [r.label for r in results] == ["POSITIVE" if n % 3 else "NEGATIVE" for n in range(30)]


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        (None, {}, "not NoneType"),
        (b"good", {}, "not bytes"),
        (["good", float("nan")], {}, "Item 2 must be a string"),
        (["caf\udce9"], {}, "not valid Unicode"),
        ("good", {"top_k": 3}, "top_k"),
        ("good", {"batch_size": 0}, "batch_size"),
    ],
    ids=ascii,
)
def test_wrong_arguments_are_refused_plainly(items, options, message):
    with pytest.raises(HeedfulError, match=message):
        heedful.classify(items, model=loaded("classify"), **options)


def test_a_folder_is_read_again_when_it_has_changed(tmp_path):
    for labels in ({"0": "no", "1": "yes"}, {"0": "nein", "1": "ja"}):
        small_checkpoint(tmp_path, id2label=labels)
        assert list(heedful.classify("good", model=str(tmp_path)).scores) == list(labels.values())


def test_info_counts_the_published_parameters():
    assert heedful.info("gpt2").parameters == 124_439_808
    assert heedful.info(T5).parameters == heedful.info(loaded(T5)).parameters == 60_506_624
