"""Plain references to `Settings.members`, which blocks and training jobs carry, and loading the members from them."""

import importlib
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from hashlib import sha256
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any, NoReturn

from ..models.core.arrivals import Arrivals
from ..models.core.region import Region
from ..models.forecast import training
from ..models.forecast.members.protocol import USER_CODE_ERRORS, Member, MemberError, describe_member_error
from ..models.forecast.members.regressor import is_regressor
from ..models.forecast.members.user import DEFAULT_PRIOR_WEIGHT, adapt_user_member
from ..models.forecast.model import Model
from .settings import Settings

_objects_by_id: dict[int, object] = {}
"""The members that were passed as objects. The strong references keep their ids unique."""
_import_lock = RLock()


@dataclass(frozen=True)
class MemberReference:
    """Plain data from which a process loads a user's member.

    Attributes:
        fingerprint: A digest that changes with the member's definition.
        import_string: `package.module:attribute`, or empty if the member was passed as an object.
        search_directory: Where the module is searched for after `sys.path`.
        object_id: The id of a member that was passed as an object.
    """

    name: str
    fingerprint: str
    import_string: str = ""
    search_directory: str = ""
    object_id: int = 0

    @property
    def is_process_local(self) -> bool:
        """Whether only the process that created this reference can load it."""
        return not self.import_string or self.import_string.startswith("__main__:")


def create_member_references(settings: Settings) -> tuple[MemberReference, ...]:
    """Return a reference to each of `settings.members`. A failed import is reported later, by the Forecast stage."""
    references = []
    for name, definition in settings.members.items():
        if isinstance(definition, str):
            references.append(_create_import_reference(name, definition, settings.folder.resolve()))
        else:
            _objects_by_id[id(definition)] = definition
            references.append(MemberReference(name, _compute_object_fingerprint(definition), object_id=id(definition)))
    return tuple(references)


def load_user_members(references: Iterable[MemberReference]) -> dict[str, Member]:
    """Return the members by name. One that cannot be loaded is replaced by a member that raises the cause."""
    members = {}
    for reference in references:
        try:
            members[reference.name] = _load_member(reference)
        except USER_CODE_ERRORS as error:
            members[reference.name] = _create_failing_member(f"it cannot be loaded: {describe_member_error(error)}")
    return members


def train_with_user_members(
    region: Region, arrivals: Arrivals, cutoff_hours: Sequence[int], references: Iterable[MemberReference]
) -> Iterator[Model | None]:
    """Load the user's members in this process, and yield a model for each of `cutoff_hours`."""
    return training.train_models(region, arrivals, cutoff_hours, load_user_members(references))


@lru_cache(maxsize=32)  # A member holds its refitted regressors.
def _load_member(reference: MemberReference) -> Member:
    if reference.import_string:
        module_name, _, attribute_path = reference.import_string.partition(":")
        module = _import_module(module_name, reference.search_directory)
        definition = reduce(getattr, attribute_path.split("."), module)
    elif reference.object_id in _objects_by_id:
        definition = _objects_by_id[reference.object_id]
    else:
        raise MemberError("it was passed as an object in another process; use an import string")
    if isinstance(definition, type):
        definition = definition()
    return adapt_user_member(definition, reference.fingerprint)


def _create_failing_member(message: str) -> Member:
    def raise_error(*_: object) -> NoReturn:
        raise MemberError(message)

    return Member(prior_weight=DEFAULT_PRIOR_WEIGHT, predict=raise_error)


def _create_import_reference(name: str, import_string: str, settings_directory: Path) -> MemberReference:
    module_name = import_string.partition(":")[0]
    search_directory = settings_directory
    source_digest = ""
    with suppress(*USER_CODE_ERRORS):
        module = _import_module(module_name, str(settings_directory))
        source_digest = _compute_source_digest(module)
        # A training subprocess does not inherit `sys.path`, so record where this process found the module.
        search_directory = _get_import_root(module) or settings_directory
    fingerprint = sha256(f"{import_string} {source_digest}".encode()).hexdigest()
    return MemberReference(name, fingerprint, import_string, str(search_directory))


def _import_module(module_name: str, search_directory: str) -> ModuleType:
    with _import_lock, _extend_import_path(search_directory):
        importlib.invalidate_caches()
        return importlib.import_module(module_name)


@contextmanager
def _extend_import_path(directory: str) -> Iterator[None]:
    """Append `directory` to `sys.path` inside the block. It comes last, so it cannot shadow an installed package."""
    if directory in sys.path:
        yield
        return
    sys.path.append(directory)
    try:
        yield
    finally:
        sys.path.remove(directory)


def _get_import_root(module: ModuleType) -> Path | None:
    """Return the directory from which the top-level package of `module` was imported."""
    if not (file_name := getattr(module, "__file__", None)):
        return None
    depth = module.__name__.count(".")
    if hasattr(module, "__path__"):
        depth += 1
    return Path(file_name).resolve().parents[depth]


@cache  # The digest must describe the code that this process imported, even if the file is edited afterwards.
def _compute_source_digest(module: ModuleType) -> str:
    file_name = getattr(module, "__file__", None)
    return sha256(Path(file_name).read_bytes()).hexdigest() if file_name else ""


def _compute_object_fingerprint(definition: Any) -> str:
    """Return a digest of the object's class and of its parameters or `repr`, which is equal in every process."""
    description = type(definition).__qualname__
    with suppress(*USER_CODE_ERRORS):
        if is_regressor(definition) and not isinstance(definition, type):
            description += repr(sorted(definition.get_params().items()))
        else:
            description += repr(definition)
    return sha256(re.sub(r" at 0x[0-9A-Fa-f]+", "", description).encode()).hexdigest()
