"""The `[members]` table: the user's own models, which join the blend. See docs/members.md."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator

NAME_PATTERN = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")


def validate_member_name(name: str) -> str:
    """Return `name`, or raise `ValueError` if it is malformed or that of a built-in forecast."""
    # These imports would slow down the commands that only read.
    from ...models.forecast.members.registry import MEMBERS
    from ...models.verification.sums import BLEND_NAME

    if not NAME_PATTERN.fullmatch(name):
        raise ValueError(f"the name {name!r} must be a letter followed by at most 39 letters, digits, _ or -")
    if name in MEMBERS or name == BLEND_NAME:
        raise ValueError(f"the name {name!r} is reserved for a built-in forecast; choose another")
    return name


def _validate_members(members: dict[str, Any]) -> dict[str, Any]:
    """Check the names and the form of the definitions. No user's module is imported."""
    for name, definition in members.items():
        validate_member_name(name)
        if not _is_valid_definition(definition):
            raise ValueError(
                f'{name!r} must be an import string such as "my_models:MyMember", or from Python a function or an '
                "object with a `predict` method"
            )
    return members


def _is_valid_definition(definition: object) -> bool:
    if isinstance(definition, str):
        module_name, _, attribute_path = definition.partition(":")
        return all(part.isidentifier() for part in [*module_name.split("."), *attribute_path.split(".")])
    return callable(definition) or hasattr(definition, "predict")


MemberDefinitions = Annotated[dict[str, Any], AfterValidator(_validate_members)]
"""By member name: an import string `package.module:attribute`, or the object itself."""
