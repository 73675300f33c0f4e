"""What the jobs that write text share: the way from text to search and back."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from heedful.checkpoints.model import Model
from heedful.decoding import Hypothesis, ModelStep, Request, search
from heedful.errors import HeedfulError
from heedful.tasks.job import checked, require_task
from heedful.tasks.options import Decoding, given_options, rules_for
from heedful.text.tokenizer import Ids

_ROWS = 192  # in a decoding step: enough to keep the processor busy, few enough for its caches


class Writer:
    """A model with the user's options laid over the checkpoint's settings."""

    def __init__(self, model: Model, options: Decoding, task_settings: dict[str, Any]) -> None:
        require_task(model, "generate")
        given = given_options(options)
        self.model, self.given = model, given
        self.settings = settings = model.generation | task_settings
        self.rules = rules_for(model, given, settings)
        self.n_best = given.get("n_best", 1)
        stop = given.get("stop", settings.get("stop_strings") or ())
        self.stop = [checked(text, "stop") for text in ([stop] if isinstance(stop, str) else stop)]
        if not all(self.stop):
            raise HeedfulError("A stop string cannot be empty.")
        self._is_blank = functools.cache(lambda token: not self._decode([token]).strip())

    def request(self, prompt: Ids, source: Ids, default_max: int, nonempty: bool) -> Request:
        """With `nonempty`, the model may not end before it has written something."""
        prompt, context = prompt or [self.model.start], self.model.config.context
        if (longest := max(len(source), len(prompt))) > context:
            raise HeedfulError(
                f"The prompt has {longest} tokens, but {self.model.name} reads at most {context}."
            )
        room = context + 1 - len(prompt)  # the last token is written but never read
        asked = self.given.get("max_tokens", self.given.get("min_tokens", 0))
        if asked > room:
            raise HeedfulError(
                f"A prompt of {len(prompt)} tokens and {asked} new ones do not fit the context of "
                f"{context}. There is room for {room}."
            )
        most = self.given.get("max_tokens", min(room, max(default_max, asked)))
        return Request(
            prompt,
            most,
            source,
            self.given.get("min_tokens", self.setting("min", len(prompt)) or 0),
            may_end=self._has_content if nonempty else None,
            stops=functools.partial(self._stops, prompt) if self.stop else None,
        )

    def setting(self, bound: str, prompt_length: int = 1) -> int | None:
        """The checkpoint's "min" or "max" number of new tokens."""
        left = self.settings.get(f"{bound}_length", 0) - prompt_length
        return self.settings.get(f"{bound}_new_tokens") or (left if left > 0 else None)

    def search(self, requests: Iterable[Request]) -> Iterator[list[Hypothesis]]:
        step = ModelStep(self.model.module)
        config = self.model.config  # a small model takes more rows, or Python would outweigh it
        rows = _ROWS * max(1, min(4, 512 // config.width, 2**15 // config.outputs))
        batch_size = self.given.get("batch_size", max(1, rows // self.rules.beam))
        return search(step, requests, self.rules, batch_size, step.capacity)

    def text(self, tokens: Ids, prompt: Ids = ()) -> str:
        """The text that `tokens` add to the prompt, up to the first stop string."""
        text = self._after(prompt, tokens)
        return text[: min((text.index(s) for s in self.stop if s in text), default=len(text))]

    def _decode(self, tokens: Ids) -> str:
        return self.model.target_tokenizer.decode(tokens)

    def _after(self, before: Ids, tokens: Ids) -> str:
        """Tokens are decoded behind their forerunners, which decide whether a space comes first."""
        before = before[-8:]
        return self._decode([*before, *tokens])[len(self._decode(before)) if before else 0 :]

    def _has_content(self, tokens: Ids) -> bool:
        return not all(map(self._is_blank, tokens))

    def _stops(self, prompt: Ids, tokens: Ids) -> bool:
        cut = max(0, len(tokens) - 4 * max(map(len, self.stop)))  # a character is at most 4 tokens
        recent = self._after(tokens[:cut] or prompt, tokens[cut:])
        return any(text in recent for text in self.stop)
