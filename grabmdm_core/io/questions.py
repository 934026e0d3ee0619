"""`Question`: the error that the reader raises when the input is ambiguous."""

from collections.abc import Mapping
from typing import Any

from grabmdm_core.errors import InputError


class Question(InputError):
    """Ambiguous input, which the user resolves by choosing one of several answers.

    The app shows each answer as a button. The message lists the option that each one sets.

    Parameters
    ----------
    text : str
    table : str or None
        The name of the table that the question is about.
    answers : mapping of str to mapping
        By label, the options of `table` that each answer sets. If `table` is None, they are
        arguments of `read_views`.
    """

    def __init__(
        self, text: str, table: str | None, answers: Mapping[str, Mapping[str, Any]]
    ) -> None:
        super().__init__(text, table, answers)
        self.text, self.table, self.answers = text, table, answers

    @property
    def arguments(self) -> dict[str, dict[str, Any]]:
        """Each answer as arguments of `read_views`, which are also keys of a settings file."""
        return {
            label: dict(overrides)
            if self.table is None
            else {"options": {self.table: dict(overrides)}}
            for label, overrides in self.answers.items()
        }

    def __str__(self) -> str:
        choices = (
            f"{label}: {name}={value!r}."
            for label, arguments in self.arguments.items()
            for name, value in arguments.items()
        )
        return " ".join([self.text, *choices])
