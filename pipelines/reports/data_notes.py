"""The last section of a report, on how its input was read."""

from collections.abc import Sequence

from .page import ReportPage


def add_data_notes(page: ReportPage, notes: Sequence[str]) -> None:
    if notes:
        page.add_heading("The data")
    for note in notes:
        page.add_paragraph(note)
