"""Command-line options generated from `ReadOptions`, for every command that reads files."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from ..readers.options import ReadOptions


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the `reading: ReadOptions` parameter of `command` with one command-line option per field."""

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        values = {name: arguments.pop(f"reading_{name}") for name in ReadOptions.model_fields}
        command(**arguments, reading=_parse_read_options(values))

    signature = inspect.signature(command, eval_str=True)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.name != "reading"]
    parameters += [_build_parameter(name, field) for name, field in ReadOptions.model_fields.items()]
    run_command.__dict__["__signature__"] = inspect.Signature(parameters)
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _parse_read_options(values: dict[str, Any]) -> ReadOptions:
    """Validate the non-empty `values`. The other fields stay unset, so they do not override the settings."""
    try:
        return ReadOptions(**{name: value for name, value in values.items() if value})
    except ValidationError as error:
        from ..settings.errors import format_error_detail

        detail = error.errors()[0]
        flag = _to_flag(str(detail["loc"][0]))
        raise typer.BadParameter(format_error_detail(detail), param_hint=[flag]) from None


def _to_flag(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


def _build_parameter(field_name: str, field: FieldInfo) -> inspect.Parameter:
    """Return the Typer parameter for a field. Values stay strings, because `ReadOptions` validates them."""
    choices = [
        literal for member in get_args(field.annotation) for literal in get_args(member) if isinstance(literal, str)
    ]
    option = typer.Option(
        _to_flag(field_name),
        help=field.description,
        metavar="|".join(choices) or "TEXT",
        rich_help_panel="Reading files",
    )
    value_type = list[str] | None if get_origin(field.annotation) is list else str | None
    return inspect.Parameter(
        f"reading_{field_name}", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[value_type, option]
    )
