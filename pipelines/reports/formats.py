"""A report's file names and formats, in a module that can be imported without Matplotlib."""

from enum import StrEnum

PAGE_FILE_NAME = "index.html"


class VectorFormat(StrEnum):
    SVG = "svg"
    PDF = "pdf"
