"""A conversation, written out in the form that a chat model was trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from heedful.errors import HeedfulError
from heedful.text import sandbox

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
            if message["role"] == "system" and text == self._render(_changed(messages, index)):
                raise HeedfulError(
                    "This model's chat template would leave out the system message. "
                    "Put its text in the user's message."
                )
        if text == self._render(_changed(messages, -1)):
            raise HeedfulError("This model's chat template would leave out the user's message.")
        return text

    def _render(self, messages: Sequence[Message]) -> str:
        given = dict(add_generation_prompt=True, tools=None, documents=None)
        variables = {**self.tokens, **given, "messages": [dict(message) for message in messages]}
        try:
            text = sandbox.render(self.source, variables)
            text.encode()  # a template can spell half a surrogate pair
        except (sandbox.TemplateError, UnicodeError) as error:
            raise HeedfulError(f"This model's chat template cannot be used: {error}") from None
        return text


def _changed(messages: Sequence[Message], index: int) -> list[Message]:
    """If a template's text is the same with one message changed, it does not use that message."""
    changed = list(messages)
    changed[index] = {**messages[index], "content": messages[index]["content"] + "."}
    return changed
