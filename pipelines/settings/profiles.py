"""The `[profiles.NAME]` tables of smogcast.toml: named sets of read options."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import tomli_w
from pydantic import AfterValidator

from ...models.errors import ConfigurationError
from ..readers.options import ReadOptions
from ..text import suggest_close_match

_RESERVED_NAMES = ("done", "rejected")
"""A profile's name is also that of a subdirectory of the inbox, which has these for itself."""


def check_profile_name(name: str) -> str:
    """Return `name`, or raise `ValueError` if it cannot name a profile."""
    if not re.fullmatch(r"\w[\w-]{0,39}", name) or name.lower() in _RESERVED_NAMES:
        raise ValueError("a profile's name has up to 40 letters, digits, `_` and `-`, and is not `done` or `rejected`")
    return name


def _check_profile(options: ReadOptions) -> ReadOptions:
    if options.profile:
        raise ValueError("a profile cannot name another profile")
    return options


ProfileDefinitions = dict[
    Annotated[str, AfterValidator(check_profile_name)], Annotated[ReadOptions, AfterValidator(_check_profile)]
]


def apply_profile(options: ReadOptions, profiles: Mapping[str, ReadOptions]) -> ReadOptions:
    """Return `options` added to the profile that they name, if any. Raise `ValueError` if there is no such profile."""
    if not options.profile:
        return options
    if options.profile not in profiles:
        hint = suggest_close_match(options.profile, profiles)
        raise ValueError(f"there is no table [profiles.{options.profile}] in the settings.{hint}")
    return profiles[options.profile].with_additions(options)


def append_profile(settings_path: Path, name: str, options: ReadOptions) -> None:
    """Append the explicitly set `options` to the settings file as a profile. Its comments and layout are kept.

    Raises:
        ConfigurationError: The file would no longer be valid, as when it already has that profile.
    """
    values = options.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"profile"})
    addition = "\n" + tomli_w.dumps({"profiles": {name: values}})
    text = settings_path.read_text(encoding="utf-8-sig")
    if text and not text.endswith("\n"):
        addition = "\n" + addition
    try:
        tomllib.loads(text + addition)
    except tomllib.TOMLDecodeError as error:
        raise ConfigurationError(f"The profile {name!r} cannot be added to {settings_path}: {error}.") from None
    with settings_path.open("a", encoding="utf-8") as file:
        file.write(addition)
