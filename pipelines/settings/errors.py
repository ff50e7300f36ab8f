"""Formatting of pydantic's validation errors as one-line messages that name the setting and the remedy."""

from collections.abc import Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from ..text import ensure_full_stop, suggest_close_match

_MESSAGE_BY_ERROR_TYPE = {
    "tuple_type": 'Write a list, such as ["a", "b"]; a list of tables has double brackets, as in [[exclude]]',
    "too_short": "Name at least one",
    "int_parsing": "Write a whole number, without quotes",
    "int_from_float": "Write a whole number",
    "url_parsing": "Write an address that starts with http:// or https://",
    "datetime_from_date_parsing": "Write it as in 2024-03-04T08:00:00Z",
    "timezone_aware": "Give the time an offset, as in 2024-03-04T08:00:00Z",
}
"""Replacements for those of pydantic's messages that assume knowledge of Python."""


def format_validation_error(error: ValidationError, model: type[BaseModel]) -> str:
    """Describe the first error from validating `model`. The input value is omitted, since it may be a secret."""
    error_detail = error.errors()[0]
    location = error_detail["loc"]
    # The location also holds zero-based list indices, and the union member that pydantic tried.
    key_path = [part for part in location if isinstance(part, str) and part != "datetime"]
    entry_suffix = "".join(f" in entry {part + 1}" for part in location if isinstance(part, int))
    setting = f"`{'.'.join(key_path)}`{entry_suffix}"

    if error_detail["type"] == "extra_forbidden":
        key = key_path[-1]
        if len(key_path) > 1 and key in model.model_fields:
            return f"{setting} is not a setting. Move `{key}` to the top of the file, above the first [table]."
        return f"{setting} is not a setting.{suggest_close_match(key, collect_setting_keys(model) - {key})}"
    message = format_error_detail(error_detail)
    return f"{setting}: {message}" if key_path else message


def format_error_detail(error_detail: Mapping[str, Any]) -> str:
    """Format one entry of `ValidationError.errors()` as a sentence."""
    pydantic_message = error_detail["msg"].removeprefix("Value error, ")
    return ensure_full_stop(_MESSAGE_BY_ERROR_TYPE.get(error_detail["type"]) or pydantic_message)


def collect_setting_keys(annotation: Any) -> set[str]:
    """Return the keys of every model in the type `annotation`, at any depth."""
    keys = set()
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            keys.add(field.alias or name)
            keys |= collect_setting_keys(field.annotation)
    else:
        for argument in get_args(annotation):
            keys |= collect_setting_keys(argument)
    return keys
