"""Error handling of the command: invalid input gives one message and exit status 2."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import click


class BadInputError(click.ClickException):
    """Invalid input. Click prints the message without a traceback and exits with status 2."""

    exit_code = 2


@contextmanager
def translate_input_errors() -> Iterator[None]:
    """Re-raise `InputError`, `Question` and `OSError` from the block as `BadInputError`."""
    from grabmdm_core import InputError, Question

    try:
        yield
    except Question as question:
        answer_lines = [
            f"  {label}: {json.dumps(arguments)}" for label, arguments in question.arguments.items()
        ]
        advice = "Put the answer in a JSON file, and give that with --settings."
        raise BadInputError("\n".join([question.text, advice, *answer_lines])) from None
    except InputError as error:
        raise BadInputError(str(error)) from None
    except BrokenPipeError:
        raise  # click exits without a message
    except OSError as error:
        raise BadInputError(
            f"{error.filename or 'A file or connection'}: {error.strerror or error}."
        ) from None
