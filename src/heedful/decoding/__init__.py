"""Choosing tokens: greedy search, sampling and beam search over a step function."""

from heedful.decoding.rules import Hypothesis, Request, Rules
from heedful.decoding.search import follow, search
from heedful.decoding.step import ModelStep

__all__ = ["Hypothesis", "ModelStep", "Request", "Rules", "follow", "search"]
