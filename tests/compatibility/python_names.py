"""The Python names in docs/methods.md."""

import inspect
import pkgutil
import re

FILE_SUFFIXES = (".csv", ".html", ".png")


def list_documented_names(methods_text):
    """Return the full dotted name of each `module.name` in the sections that say which package their code is in."""
    names = set()
    for section in methods_text.split("\n## "):
        package_match = re.search(r"code\s+is\s+in\s+`([\w.]+)`", section)
        if not package_match:
            continue
        for name in re.findall(r"`([a-z_]+(?:\.\w+)+)`", section):
            if name.endswith(FILE_SUFFIXES):
                continue
            if name.startswith("smogcast."):
                names.add(name)
            elif name.startswith("pipelines."):
                names.add(f"smogcast.{name}")
            else:
                names.add(f"{package_match[1]}.{name}")
    return sorted(names)


def is_defined(name):
    """Return whether `name` resolves. A class's field counts, although it is no class attribute without a default."""
    try:
        pkgutil.resolve_name(name)
    except AttributeError, ImportError:
        owner_name, _, attribute = name.rpartition(".")
        return is_defined(owner_name) and attribute in inspect.get_annotations(pkgutil.resolve_name(owner_name))
    return True
