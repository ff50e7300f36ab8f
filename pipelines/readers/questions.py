"""Open questions about a file. They are collected while it is read, so that one error lists them all."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from ...models.errors import InputError
from ..options import format_option
from .wording import format_alternatives

ANY_HEADING = "HEADING"
"""The subject of a question for which the user must find the column."""
_MAX_LISTED_QUESTIONS = 20
_OPTIONS_INDEPENDENT_OF_ENCODING = ("encoding", "clock", "stamp", "date_order", "decimal")


@dataclass(frozen=True)
class Question:
    """An ambiguity that one read option resolves.

    Attributes:
        location: The source's name, optionally followed by a line and a column.
        problem: A sentence that describes the ambiguity.
        option: The field of `ReadOptions` that resolves it.
        choices: Suggested values of `option`.
        subjects: For an option of the form NAME=VALUE, the names that each need a value, with examples of their cells.
        hint: A sentence on other remedies.
        alternative: The question to ask a user who gives no answer to this one.
    """

    location: str
    problem: str
    option: str
    choices: Sequence[str]
    subjects: Mapping[str, Sequence[str]] = field(default_factory=dict)
    hint: str = ""
    alternative: Question | None = None

    def format_message(self) -> str:
        """Return the location, the problem and the remedy, in one line."""
        subject = next(iter(self.subjects), None)
        first_choice = self.choices[0] if subject is None else f"{subject}={self.choices[0]}"
        prefix = "" if subject is None else "="
        alternatives = [prefix + choice for choice in self.choices[1:]]
        remedy = f"Add an option such as {format_option(self.option, first_choice)}"
        if alternatives:
            remedy += f" (or {format_alternatives(alternatives)})"
        if len(self.subjects) > 1:
            remedy += ", and likewise for the others"
        return f"{self.location}: {self.problem} {remedy}. {self.hint}".rstrip()


class OpenQuestionsError(InputError):
    """A source cannot be read until options answer its `questions`.

    Attributes:
        header: The headings of the source's first table. Empty if none was found.
        first_rows: The first data rows of that table.
    """

    def __init__(
        self,
        source_name: str,
        questions: Iterable[Question],
        header: Sequence[str] = (),
        first_rows: Sequence[Sequence[str]] = (),
    ) -> None:
        self.questions = _remove_duplicates(questions)
        self.header = tuple(header)
        self.first_rows = first_rows
        super().__init__(_format_questions(source_name, self.questions))


@dataclass
class _PendingQuestions:
    questions: list[Question] = field(default_factory=list)
    preview_rows: Sequence[Sequence[str]] = ()


_pending: ContextVar[_PendingQuestions | None] = ContextVar("pending_questions", default=None)


def report_question(question: Question) -> None:
    """Raise `OpenQuestionsError`, or inside `collect_questions` defer it until that block ends.

    If this returns, the caller continues on a provisional answer, whose only use is to find further questions.
    """
    pending = _pending.get()
    if pending is None:
        raise OpenQuestionsError(question.location, [question])
    pending.questions.append(question)


def set_preview(rows: Sequence[Sequence[str]]) -> None:
    """Attach a header and some data rows to the error of the enclosing `collect_questions`, unless it has some."""
    pending = _pending.get()
    if pending is not None and not pending.preview_rows:
        pending.preview_rows = rows


@contextmanager
def collect_questions(source_name: str) -> Iterator[None]:
    """Raise one `OpenQuestionsError` at the end of the block if any question was reported in it.

    It replaces an `InputError` that follows a question, because a provisional answer may have caused that error.
    """
    pending = _PendingQuestions()
    token = _pending.set(pending)
    try:
        yield
    except OpenQuestionsError as error:
        pending.questions += error.questions
    except InputError:
        if not pending.questions:
            raise
    finally:
        _pending.reset(token)
    questions = pending.questions
    if any(question.option == "encoding" for question in questions):
        # Questions on headings, units and cells may come from the characters that could not be decoded.
        questions = [question for question in questions if question.option in _OPTIONS_INDEPENDENT_OF_ENCODING]
    if questions:
        header, *first_rows = pending.preview_rows or [()]
        raise OpenQuestionsError(source_name, questions, header, first_rows)


def _remove_duplicates(questions: Iterable[Question]) -> list[Question]:
    """Keep the first of the questions that one answer would resolve."""
    questions_by_key: dict[tuple[object, ...], Question] = {}
    for question in questions:
        is_cumulative = question.option in ("missing", "valid")
        key = question.option, *(question.choices if is_cumulative else question.subjects)
        questions_by_key.setdefault(key, question)
    return list(questions_by_key.values())


def _format_questions(source_name: str, questions: Sequence[Question]) -> str:
    if len(questions) == 1:
        return questions[0].format_message()
    sentences = [f"{source_name}: has {len(questions)} open questions."]
    for number, question in enumerate(questions[:_MAX_LISTED_QUESTIONS], start=1):
        message = question.format_message().removeprefix(source_name).lstrip(":,/ ")
        sentences.append(f"({number}) {message[0].upper()}{message[1:]}")
    if len(questions) > _MAX_LISTED_QUESTIONS:
        sentences.append(f"The first {_MAX_LISTED_QUESTIONS} are shown.")
    return " ".join(sentences)
