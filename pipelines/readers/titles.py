"""Interpret the rows around a table's header: labels of its columns, a legend, and properties of the whole table."""

import re
from collections import defaultdict
from collections.abc import Sequence

from . import names
from .sheet import Sheet
from .units import is_unit, split_factor

_LABEL_ROLES = ("station", "name", "variable", "unit", "period", "latitude", "longitude", "position", "type")
_DEFINITION_PATTERN = re.compile(r"\W*([^:=]{1,60}?)\s*[:=]\s*(.+)")


def extract_column_labels(sheet: Sheet) -> list[dict[str, str]]:
    """Return what the title rows state about each column, by role: `variable`, `station`, `unit` and so on.

    `group` is an unlabelled title that spans several columns, and `subheading` a variable's name below the heading.
    """
    labels_by_column: list[dict[str, str]] = [{} for _ in sheet.columns]
    for row_index, row in enumerate(sheet.title_rows):
        if row_index != sheet.header_row_index and any(row):
            _add_row_labels(row, row_index - sheet.header_row_index, labels_by_column)
    legend = dict(_parse_definitions(sheet))
    for column, labels in zip(sheet.columns, labels_by_column, strict=True):
        unit = _find_unit_in_description(legend.get(names.normalise_name(column.heading), ""))
        if unit:
            labels.setdefault("unit", unit)
    return labels_by_column


def extract_table_properties(sheet: Sheet) -> dict[str, str]:
    """Return the `station`, `variable` and `unit` that titles such as `Station: Mill Lane` give to a whole table."""
    distinct_texts: dict[str | None, set[str]] = defaultdict(set)
    for key, text in _parse_definitions(sheet):
        distinct_texts[names.detect_column_role(key)].update(text.split("\t"))
    # Several texts describe several columns.
    texts_by_role = {role: texts.pop() for role, texts in distinct_texts.items() if len(texts) == 1}
    properties = {}
    if station := texts_by_role.get("station") or texts_by_role.get("name"):
        properties["station"] = station
    for text in sheet.worksheet_name, texts_by_role.get("variable", ""):
        if names.parse_variable_name(text):
            properties["variable"] = text
    if is_unit(texts_by_role.get("unit", "")):
        properties["unit"] = texts_by_role["unit"]
    return properties


def parse_title_station(cells: Sequence[str]) -> str:
    """Return the station in a title row such as `Station: Mill Lane`, in one cell or two, or the empty string."""
    label, _, text = cells[0].partition(":")
    if names.detect_column_role(label) not in ("station", "name"):
        return ""
    return text.strip() or next(iter(cells[1:]), "")


def _add_row_labels(row: list[str], header_offset: int, labels_by_column: list[dict[str, str]]) -> None:
    """Add the labels in one title row, which is `header_offset` rows below the header."""
    label_index, role = _find_row_label(row)
    is_variable_row = header_offset > 0 and any(map(names.parse_variable_name, row))
    is_group_row = abs(header_offset) == 1 and sum(map(bool, row[1:])) > 1
    is_label_last = bool(role) and not any(row[label_index + 1 :])  # The columns were reordered.
    merged_text = ""  # A merged cell has its text in its first column only.
    for index, (cell, labels) in enumerate(zip(row, labels_by_column, strict=False)):
        if index == label_index:
            merged_text = ""
        elif cell:
            merged_text = cell
        if role and index > label_index:
            if merged_text:
                labels.setdefault(role, merged_text)
        elif is_label_last and index < label_index and cell:
            labels.setdefault(role, cell)
        elif is_unit(cell.strip("()[]")):
            labels.setdefault("unit", cell.strip("()[]"))
        elif names.parse_variable_name(cell) or (is_variable_row and cell):
            labels.setdefault("variable", cell)
            if is_variable_row:
                labels.setdefault("subheading", cell)
            if unit := names.split_unit(cell)[1]:
                labels.setdefault("unit", unit)
        elif is_group_row:
            labels["group"] = merged_text


def _find_row_label(row: list[str]) -> tuple[int, str]:
    """Return the index and role of the first cell that labels a title row, such as `Unit`, or `(0, "")`."""
    for index, cell in enumerate(row):
        role = names.detect_column_role(cell)
        if role in _LABEL_ROLES:
            # `Name` alone may be the name of anything.
            return (0, "") if names.normalise_name(cell) == "name" else (index, role)
    return 0, ""


def _parse_definitions(sheet: Sheet) -> list[tuple[str, str]]:
    """Return the normalised key and the text of each `KEY: TEXT` above the header. Tabs separate a text's cells."""
    definitions = []
    for row in sheet.title_rows[: sheet.header_row_index]:
        cells = [cell[:400] for cell in row if cell]
        matches = list(filter(None, map(_DEFINITION_PATTERN.fullmatch, cells)))
        if len(matches) < 2:
            matches = filter(None, [_DEFINITION_PATTERN.fullmatch("\t".join(cells)[:400])])
        for match in matches:
            key = names.normalise_name(match[1].partition("//")[0])
            if key not in ("", "name"):
                definitions.append((key, match[2].strip()))
    return definitions


def _find_unit_in_description(description: str) -> str:
    """Return the unit in a legend's entry such as `mean wind speed (in 0.1 m/s)`, or the empty string."""
    for match in re.finditer(r"(?i)[(\[](?:in )?([^()\[\]]+)[)\]]|\bin ([^()\[\],;\t]+)", description):
        text = (match[1] or match[2]).strip()
        factor, _ = split_factor(text)
        # A factor below 1 changes the values even if its unit is unknown, which then leads to a question.
        if is_unit(text) or factor < 1:
            return text
    return ""
