"""A chat template is a stranger's program."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from heedful import HeedfulError
from heedful.text import sandbox
from heedful.text.chat import ChatTemplate

ECHO = "{% for message in messages %}{{ message.content }}{% endfor %}"
_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits memory, and forks")


def render(source, text="Hi"):
    messages = [{"role": "system", "content": "Be brief. "}, {"role": "user", "content": text}]
    return ChatTemplate(source, {}).render(messages)


def echo(text):
    return render(ECHO, text).removeprefix("Be brief. ")


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ raise_exception.__globals__.os }}", "unsafe"),
        ("{{ '{0.__class__.__mro__}'.format(messages) }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% include 'config.json' %}", "no loader"),
        ("{% for %}", "Expected an expression"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("{{ 'a' * 2000000 }}", "writes 2,000,000 characters"),
        pytest.param("{{ 'a'.ljust(3 * 10**9) }}", "too much memory", marks=_LINUX),
        ("{{ '%c' % 55296 }}", "surrogates"),
        ("{{ raise_exception('No system role') }}", "refuses the conversation: No system role"),
        ("{{ messages[-1].content }}", "leave out the system message"),
        ("{{ messages[0].content }}", "leave out the user's message"),
    ],
)
def test_a_template_stays_in_its_sandbox_and_its_failures_are_named(source, named):
    with pytest.raises(HeedfulError, match=named):
        render(source)
    assert echo("Hi") == "Hi"


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{{ 9 ** (9 ** 9) }}",  # one operation, which Jinja computes as it compiles
    ],
)
def test_a_template_that_never_ends_is_stopped(monkeypatch, source):
    with monkeypatch.context() as patch, pytest.raises(HeedfulError, match="no answer within"):
        patch.setattr(sandbox, "SECONDS", 0.2)
        render(source)
    assert echo("Hi") == "Hi"


@pytest.mark.parametrize(
    "text", ["{{ 1 + 1 }} {% if %}", "a\r\nb\u2028\x00\x1a猫🦉", "a" * 10**6], ids=len
)
def test_a_message_is_never_run_or_changed(text):
    assert echo(text) == text


def test_an_interrupted_request_does_not_answer_the_next(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    worker = sandbox._worker()
    monkeypatch.setattr(worker.stdout, "readline", interrupt)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sandbox, "_worker", lambda: worker)
        echo("first")
    assert worker.returncode is not None
    assert echo("second") == "second"


@pytest.mark.parametrize(
    "pool",
    [
        ThreadPoolExecutor,
        pytest.param(lambda n: multiprocessing.get_context("fork").Pool(n), marks=_LINUX),
    ],
    ids=["threads", "forks"],
)
def test_callers_side_by_side_get_their_own_answers(pool):
    texts = [echo(str(number)) for number in range(40)]
    with pool(2) as workers:
        assert list(workers.map(echo, texts)) == texts
