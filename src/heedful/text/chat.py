"""A conversation, written out in the form that a chat model was trained on."""

import functools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NoReturn

from heedful.errors import HeedfulError

Message = Mapping[str, str]  # a "role" and its "content"
ROLES = ("system", "user", "assistant")


@dataclass(frozen=True)
class ChatTemplate:
    """A checkpoint's Jinja template. It is a stranger's program, so it runs in a sandbox."""

    source: str
    tokens: dict[str, str]  # the spellings that it may use: bos_token, eos_token and so on

    def render(self, messages: Sequence[Message]) -> str:
        """The conversation, up to where the model's reply begins."""
        text = self._render(messages)
        for index, message in enumerate(messages):
            changed = {**message, "content": message["content"] + "."}
            if message["role"] == "system" and text == self._render(
                [*messages[:index], changed, *messages[index + 1 :]]
            ):
                raise HeedfulError(
                    "This model's chat template would leave out the system message. "
                    "Put its text in the user's message."
                )
        return text

    def _render(self, messages: Sequence[Message]) -> str:
        given = dict(messages=messages, add_generation_prompt=True, tools=None, documents=None)
        try:
            return _compiled(self.source).render(self.tokens | given)
        except HeedfulError:
            raise
        except Exception as error:  # a template can fail in any way that Python can
            raise HeedfulError(f"This model's chat template cannot be used: {error}") from None


@functools.lru_cache(maxsize=4)
def _compiled(source: str) -> Any:
    """With the whitespace rules and the helpers that templates on the Hub are written for."""
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    sandbox.globals["raise_exception"] = _refuse
    sandbox.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
    # {% generation %} only marks the replies, for training.
    source = re.sub(r"(\{%[-+]?\s*)generation\b", r"\1if true", source)
    return sandbox.from_string(re.sub(r"(\{%[-+]?\s*)endgeneration\b", r"\1endif", source))


def _refuse(reason: str) -> NoReturn:
    raise HeedfulError(f"This model's chat template refuses the conversation: {reason}")
