"""Detect options of the form NAME=VALUE whose NAME occurs in none of the sources that a command reads."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ...models.errors import InputError
from ..options import format_option
from ..text import suggest_close_match
from .names import normalise_name, resolve_variable_name
from .options import ReadOptions, split_assignment
from .wording import format_truncated_list

_DESCRIPTIONS_BY_OPTION = {
    "column": "heading",
    "rename": "value of a variable column",
    "unit": "variable",
    "scale": "variable",
}


class ObservedNames:
    """The names that the readers have met, by the option that can refer to them."""

    def __init__(self) -> None:
        self.names_by_option: dict[str, dict[str, None]] = defaultdict(dict)

    def describe_unmatched_options(self, options: ReadOptions) -> list[str]:
        """Return a sentence for each assignment in `options` that matches no observed name."""
        sentences = []
        for option, description in _DESCRIPTIONS_BY_OPTION.items():
            observed_names = list(self.names_by_option[option])
            to_key = resolve_variable_name if description == "variable" else normalise_name
            observed_keys = set(map(to_key, observed_names))
            for assignment in getattr(options, option):
                name, _ = split_assignment(assignment)
                if not name or to_key(name) in observed_keys:
                    continue
                hint = suggest_close_match(name, observed_names)
                if observed_names and not hint:
                    hint = f" The input has {format_truncated_list(observed_names)}."
                sentences.append(f"{format_option(option, assignment)} matches no {description}.{hint}")
        return sentences


_observed: ContextVar[ObservedNames | None] = ContextVar("observed_names", default=None)


def record_names(option: str, names: Iterable[str]) -> None:
    """Record `names` as valid subjects of `option` for the enclosing `require_option_matches`, if there is one."""
    observed = _observed.get()
    if observed is not None:
        observed.names_by_option[option].update(dict.fromkeys(filter(None, names)))


def record_variables(variables: Iterable[str]) -> None:
    variables = list(variables)
    record_names("unit", variables)
    record_names("scale", variables)


@contextmanager
def require_option_matches(options: ReadOptions) -> Iterator[ObservedNames]:
    """Raise `InputError` if an assignment in `options` matches nothing that was read in the block.

    If the block raises `InputError` itself, only unmatched headings and cells are added to its message, because the
    reader may have stopped before it met a variable.
    """
    observed = _observed.get() or ObservedNames()
    token = _observed.set(observed)
    try:
        yield observed
    except InputError as error:
        assignments = {name: getattr(options, name) for name in ("column", "rename") if observed.names_by_option[name]}
        sentences = observed.describe_unmatched_options(ReadOptions(**assignments))
        if new_sentences := [
            sentence for sentence in sentences if sentence.partition(" matches no")[0] + " matches no" not in str(error)
        ]:
            raise InputError(" ".join([*new_sentences, str(error)])) from None
        raise
    finally:
        _observed.reset(token)
    if sentences := observed.describe_unmatched_options(options):
        raise InputError(" ".join(sentences))
