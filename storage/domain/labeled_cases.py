"""Transcripts with a known correct verdict, which measure the accuracy of a judge."""

from pydantic import ConfigDict

from storage.domain.base import Model, NonEmptyText, Text
from storage.domain.simulations import Message


class LabeledCase(Model):
    """A transcript, a criterion and the expected verdict.

    The agent's messages in `transcript` are graded. Those in `history` are context only.
    """

    model_config = ConfigDict(extra="ignore")

    id: Text = ""
    history: tuple[Message, ...] = ()
    transcript: tuple[Message, ...]
    articles: tuple[Text, ...] = ()
    criterion: NonEmptyText
    expected: bool
