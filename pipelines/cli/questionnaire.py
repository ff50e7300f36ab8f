"""Asking a file's open questions in a terminal, and saving the answers as a profile."""

import io
import sys
from collections.abc import Callable, Sequence
from copy import replace
from pathlib import Path

from pydantic import ValidationError

from ...models.errors import ConfigurationError, InputError
from ...state.readings import Readings
from ..readers import files, tidy
from ..readers.options import ReadOptions
from ..readers.questions import ANY_HEADING, OpenQuestionsError, Question
from ..readers.wording import format_alternatives
from ..settings import Settings
from ..settings.errors import format_error_detail
from ..settings.profiles import append_profile, apply_profile, check_profile_name
from ..text import ensure_full_stop, sanitise_line

_PREVIEW_ROW_COUNT = 8
_PREVIEW_COLUMN_COUNT = 10
_PREVIEW_CELL_WIDTH = 28
_ANSWER_NOUNS = {"column": "meaning", "rename": "variable", "scale": "factor"}


def is_interactive() -> bool:
    """Return whether a user can see prompts and answer them."""
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


class Questionnaire:
    """Asks the questions of one `import` command. Prompts and previews go to standard error.

    Args:
        overrides: The options of the command line, which a saved profile includes.
        on_start: Called before each file's first prompt.
    """

    def __init__(self, settings: Settings, overrides: ReadOptions, on_start: Callable[[], None]) -> None:
        self._settings = settings
        self._overrides = overrides
        self._on_start = on_start
        self._answers_by_header: dict[tuple[str, ...], ReadOptions] = {}

    def complete_options(self, path: Path, options: ReadOptions, error: OpenQuestionsError) -> ReadOptions | None:
        """Return `options` with the user's answers to `error`, or None if the user skips the file.

        Answers are reused only for a file with the same header, because another source may keep another clock.
        """
        answers = self._answers_by_header.get(error.header, ReadOptions())
        if options.with_additions(answers).model_dump() != options.model_dump():
            return options.with_additions(answers)
        self._on_start()
        try:
            result = _ask_until_readable(path, options, error)
            if result is None:
                return None
            new_answers, readings = result
            _print_readings(readings)
            if _prompt("Import this? [y/N]").lower() not in ("y", "yes"):
                return None
        except EOFError:
            return None
        answers = answers.with_additions(new_answers)
        if error.header:
            self._answers_by_header[error.header] = answers
        self._offer_profile(answers)
        return options.with_additions(answers)

    def _offer_profile(self, answers: ReadOptions) -> None:
        settings_path = self._settings.source_path
        profile = apply_profile(self._overrides, self._settings.profiles).with_additions(answers)
        while settings_path:
            try:
                name = _prompt("Name of a profile for these answers (Enter for none):")
                if not name:
                    return
                append_profile(settings_path, check_profile_name(name), profile)
            except EOFError:
                return
            except (ValueError, ConfigurationError, OSError) as error:
                _print_line(ensure_full_stop(f"Not saved: {error}"))
                continue
            _print_line(
                f"Saved in {settings_path}. Use it with --profile {name}, or in a feed with "
                f'read = {{ profile = "{name}" }}. After a restart, the service applies it to files in '
                f"{self._settings.inbox / name}."
            )
            return


def _ask_until_readable(
    path: Path, options: ReadOptions, error: OpenQuestionsError
) -> tuple[ReadOptions, Readings] | None:
    """Return the answers and the readings that they give, or None if the user stops or the file is invalid."""
    _print_line(f"{path} starts with:" if error.header else f"{path}:")
    _print_table([error.header, *error.first_rows])
    answers = ReadOptions()
    questions = error.questions
    while True:
        previous_answers = answers
        for question in questions:
            answers = answers.with_additions(_ask_question(question))
        if answers.model_dump() == previous_answers.model_dump():
            return None
        try:
            return answers, files.read_file(path, options.with_additions(answers))
        except OpenQuestionsError as next_error:
            questions = next_error.questions
        except InputError as other_error:
            _print_line(f"With these answers: {other_error}")
            return None


def _ask_question(question: Question) -> ReadOptions:
    """Return the options that the user gives for `question`. None is set if every prompt is left empty."""
    _print_line("")
    _print_line(f"{question.location}: {question.problem} {question.hint}".rstrip())
    examples = f"such as {format_alternatives(question.choices)}"
    answers = ReadOptions()
    if not question.subjects:
        answers = _prompt_option(question.option, "", f"{question.option.replace('_', ' ').capitalize()}, {examples}:")
    for subject, cells in question.subjects.items():
        name = _prompt("Heading of that column:") if subject == ANY_HEADING else subject
        if name:
            cell_list = f" ({', '.join(cells)})" if cells else ""
            text = f"{name}{cell_list}: its {_ANSWER_NOUNS.get(question.option, question.option)}, {examples}:"
            answers = answers.with_additions(_prompt_option(question.option, f"{name}=", text))
    if question.alternative and not answers.model_fields_set:
        return _ask_question(question.alternative)
    return answers


def _prompt_option(option: str, prefix: str, text: str) -> ReadOptions:
    """Prompt until the answer is empty, or `prefix` and the answer are a valid value of `option`."""
    while answer := _prompt(text):
        value = [item.strip() for item in answer.split(",")] if option == "valid" else prefix + answer
        try:
            return ReadOptions.model_validate({option: value})
        except ValidationError as error:
            _print_line(format_error_detail(error.errors()[0]))
    return ReadOptions()


def _prompt(text: str) -> str:
    """Return the user's line. Raise `EOFError` at the end of the input."""
    print(sanitise_line(text), end=" ", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    if not line:
        _print_line("")
        raise EOFError
    return line.strip()


def _print_readings(readings: Readings) -> None:
    """Print the earliest values as `smogcast read` would, and the reader's notes."""
    first_readings = replace(
        readings,
        rows=readings.rows.sort_values("time").head(_PREVIEW_ROW_COUNT),
        daily=readings.daily.head(_PREVIEW_ROW_COUNT),
    )
    buffer = io.BytesIO()
    tidy.write_tidy_csv(first_readings, buffer)
    _print_line("")
    _print_line("It is understood as follows. A time is the start of its hour, in UTC.")
    for line in buffer.getvalue().decode().splitlines()[: 2 * _PREVIEW_ROW_COUNT + 1]:
        _print_line(f"  {line}")
    for note in tidy.summarise_readings(readings) + readings.notes:
        _print_line(note)


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[cell[:_PREVIEW_CELL_WIDTH] for cell in row[:_PREVIEW_COLUMN_COUNT]] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        _print_line(("  " + "  ".join(map(str.ljust, row, widths, strict=True))).rstrip())


def _print_line(text: str) -> None:
    print(sanitise_line(text), file=sys.stderr)
