"""The exceptions that users are meant to see."""


class SmogcastError(Exception):
    """An error that the user can correct. The message is one line that names the cause and the remedy."""


class InputError(SmogcastError):
    """A file, response or argument is invalid. Never raised for a fault of the store or the machine."""


class ConfigurationError(SmogcastError):
    """The settings or the environment are invalid or incomplete."""


class NotFoundError(SmogcastError):
    """The requested station, alert, forecast or file does not exist."""


class ConflictError(SmogcastError):
    """The operation contradicts the current state, such as a second decision on an alert or a second service."""


class UnavailableError(SmogcastError):
    """The store or an external service cannot serve the request now. A retry may succeed."""
