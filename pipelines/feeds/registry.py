"""Lookup and validation of provider names. A provider's module is imported only when a feed uses it."""

from importlib import import_module
from typing import TYPE_CHECKING

from ...models.errors import ConfigurationError
from ..settings import Settings
from .providers import PROVIDERS

if TYPE_CHECKING:
    from .provider import Provider  # imports pandas and httpx


def load_provider_class(name: str) -> type[Provider]:
    """Import and return the class that `PROVIDERS` registers under `name`."""
    module_name, _, class_name = PROVIDERS[name].partition(":")
    return getattr(import_module(f".providers.{module_name}", __package__), class_name)


def check_provider_name(name: str, setting: str = "`provider`") -> None:
    """Raise `ConfigurationError` unless `name` is registered. `setting` says in the message where it was given."""
    if name not in PROVIDERS:
        raise ConfigurationError(f"{setting}: there is no provider {name!r}; choose from {', '.join(PROVIDERS)}.")


def check_feed_providers(settings: Settings) -> None:
    """Raise `ConfigurationError` if a feed names an unregistered provider, which `settings.load` does not check."""
    file_prefix = f"{settings.source_path}: " if settings.source_path else ""
    for entry_number, feed in enumerate(settings.feeds, start=1):
        check_provider_name(feed.provider, f"{file_prefix}`feeds.provider` in entry {entry_number}")
