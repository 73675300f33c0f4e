"""Rendering a stranger's Jinja template, in a process of its own.

Jinja's sandbox keeps a template from files and from Python's internals, but not from running for
ever or filling the memory. Only a process can be stopped whatever it does. This file is also that
process's program, so it imports nothing of Heedful's.
"""

import faulthandler
import functools
import json
import os
import re
import signal
import sys
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from subprocess import DEVNULL, PIPE, Popen
from typing import Any, NoReturn

SECONDS = 10  # real templates take milliseconds
MEMORY = 2**31  # bytes, where the system enforces such a limit
GROWTH = 1_000_000  # characters that a template may write beyond twice what it is given

_idle: defaultdict[int, list[Popen[str]]] = defaultdict(list)  # by parent: a fork starts its own


class TemplateError(Exception):
    """Why a template gave no text."""


def render(source: str, variables: dict[str, Any]) -> str:
    """The variables must fit in JSON. A process that has answered is kept for the next call."""
    request, worker = json.dumps([source, variables, SECONDS]), _worker()
    try:
        print(request, file=worker.stdin, flush=True)
        text, problem = json.loads(worker.stdout.readline())
    except BaseException as error:  # also Ctrl-C, or its late answer would pass for the next one
        worker.kill()
        worker.communicate()
        if isinstance(error, OSError | ValueError):
            raise TemplateError(f"it gave no answer within {SECONDS} seconds") from None
        raise
    _idle[os.getpid()].append(worker)
    if problem:
        raise TemplateError(problem)
    return text


def _worker() -> Any:
    with suppress(IndexError):
        if (worker := _idle[os.getpid()].pop()).poll() is None:
            return worker
    command = sys.executable, "-P", __file__  # -P: this folder's files are not top-level modules
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, filter(None, sys.path)))}
    return Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True, env=environment)


def _serve() -> None:
    """Answer each line of requests, until the parent ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(ImportError, ValueError):  # Windows and macOS have no such limit
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    sandbox = _sandbox()
    compiled = functools.lru_cache(maxsize=4)(sandbox.from_string)
    for request in sys.stdin:
        source, variables, seconds = json.loads(request)
        faulthandler.dump_traceback_later(seconds, exit=True)  # a watchdog that needs no GIL
        try:
            text, problem = compiled(_without_marks(source)).render(variables), ""
            if len(text) > 2 * len(request) + GROWTH:
                text, problem = "", f"it writes {len(text):,} characters"
        except MemoryError:
            text, problem = "", "it needs too much memory"
        except Exception as error:  # a template can fail in any way that Python can
            text, problem = "", str(error)[:300] or type(error).__name__
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps([text, problem]), flush=True)


def _sandbox() -> Any:
    """With the whitespace rules and the helpers that templates on the Hub are written for."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    sandbox.globals["raise_exception"] = _refuse
    sandbox.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
    return sandbox


def _without_marks(source: str) -> str:
    """{% generation %} only marks the replies, for training."""
    source = re.sub(r"(\{%[-+]?\s*)generation\b", r"\1if true", source)
    return re.sub(r"(\{%[-+]?\s*)endgeneration\b", r"\1endif", source)


def _refuse(reason: str) -> NoReturn:
    raise TemplateError(f"it refuses the conversation: {reason}")


if __name__ == "__main__":
    _serve()
