"""A report's findings, tables and figures: a result object that can also be written as files."""

import base64
import csv
import io
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, ClassVar, Literal

import jinja2
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...models.errors import ConfigurationError, ConflictError, InputError, NotFoundError
from ..options import format_option
from ..text import escape_csv_cell
from .figures import add_footnote, create_figure, render_figure
from .formats import PAGE_FILE_NAME, VectorFormat
from .workbook import encode_workbook

MAX_DISPLAYED_ROWS = 40
"""The default number of a table's rows on the page. The CSV file and `ReportPage.tables` hold all rows."""

WORKBOOK_FILE_NAME = "report.xlsx"

_GENERATOR_TAG = b'<meta name="generator" content="smogcast">'

type TableData = pd.DataFrame | Sequence[Mapping[str, Any]] | Mapping[str, Any]
"""A DataFrame, a sequence of rows, or a mapping from column name to values."""


@dataclass(frozen=True)
class _TextBlock:
    kind: Literal["heading", "paragraph", "finding"]
    text: str


@dataclass(frozen=True)
class _TableBlock:
    """A complete `table`, and the rows and columns of it that the page displays. An excerpt repeats both."""

    kind: ClassVar[str] = "table"
    name: str
    caption: str
    table: pd.DataFrame
    displayed_table: pd.DataFrame
    row_count: int

    @property
    def file_name(self) -> str:
        return f"{self.name}.csv"

    @property
    def numeric_column_mask(self) -> list[bool]:
        return [pd.api.types.is_numeric_dtype(dtype) for dtype in self.displayed_table.dtypes]

    def format_displayed_rows(self) -> list[list[str]]:
        return [[_format_html_cell(cell) for cell in row] for row in _list_rows(self.displayed_table)]

    def encode_csv(self) -> bytes:
        buffer = io.StringIO()
        rows = [self.table.columns, *_list_rows(self.table)]
        csv.writer(buffer).writerows([_format_csv_cell(cell) for cell in row] for row in rows)
        return buffer.getvalue().encode()


@dataclass(frozen=True)
class _FigureBlock:
    """A `figure`, and its `png` as rendered when it was added."""

    kind: ClassVar[str] = "figure"
    name: str
    caption: str
    figure: Figure
    png: bytes

    @property
    def file_name(self) -> str:
        return f"{self.name}.png"

    def encode_base64(self) -> str:
        return base64.b64encode(self.png).decode()


class ReportPage:
    """The result of an analysis, a backtest or a period: text, tables and figures in reading order.

    A notebook displays it as HTML, with all text escaped. Only `write_files` writes to the disk.

    Attributes:
        title: The page's heading.
        subtitle: The data's period and the assumptions made.
        has_workbook: Whether the report's files include a workbook of its tables.
        figure_footnote: Printed under each figure that is added, so that it names its data when it is used alone.
    """

    def __init__(self, title: str, subtitle: str = "", *, has_workbook: bool = False) -> None:
        self.title = title
        self.subtitle = subtitle
        self.has_workbook = has_workbook
        self.figure_footnote = ""
        self._blocks: list[_TextBlock | _TableBlock | _FigureBlock] = []

    @property
    def findings(self) -> list[str]:
        """The conclusions, as plain text."""
        return [block.text for block in self._blocks if isinstance(block, _TextBlock) and block.kind == "finding"]

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """A copy of each table, with the name and the columns of its CSV file. Times and dates are timestamps."""
        return {block.name: block.table.copy(deep=False) for block in self._blocks if isinstance(block, _TableBlock)}

    @property
    def figures(self) -> dict[str, Figure]:
        """Each figure, by the name of its PNG file. Editing one changes only its SVG and PDF files."""
        return {block.name: block.figure for block in self._blocks if isinstance(block, _FigureBlock)}

    def __repr__(self) -> str:
        counts = f"findings={len(self.findings)}, tables={len(self.tables)}, figures={len(self.figures)}"
        return f"<{type(self).__name__} {self.title!r}: {counts}>"

    def _repr_html_(self) -> str:
        """Return an HTML fragment for a notebook, with embedded images, scoped styles and no links."""
        return self._render_html(is_document=False)

    def add_heading(self, text: str) -> None:
        self._blocks.append(_TextBlock("heading", text))

    def add_paragraph(self, text: str) -> None:
        self._blocks.append(_TextBlock("paragraph", text))

    def add_finding(self, text: str) -> None:
        """Add a conclusion to the list at the top of the page."""
        self._blocks.append(_TextBlock("finding", text))

    def add_table(
        self,
        name: str,
        caption: str,
        rows: TableData,
        *,
        max_displayed_rows: int = MAX_DISPLAYED_ROWS,
        display_table: TableData | None = None,
    ) -> None:
        """Add a table, whose file is `name`.csv.

        Args:
            name: The key in `tables`.
            caption: The text above the table.
            rows: The complete table. Its index is dropped.
            max_displayed_rows: How many rows the page displays. With 0 it only refers to the table.
            display_table: A table that the page displays in place of `rows`.
        """
        table = pd.DataFrame(rows).reset_index(drop=True)
        displayed_table = table if display_table is None else pd.DataFrame(display_table)
        self._blocks.append(
            _TableBlock(name, caption, table, displayed_table.head(max_displayed_rows), len(displayed_table))
        )

    def add_excerpt(self, name: str, caption: str, rows: TableData) -> None:
        """Display all of `rows`, which are derived from the earlier table `name`, and refer to that table."""
        excerpt = pd.DataFrame(rows)
        self._blocks.append(_TableBlock(name, caption, self.tables[name], excerpt, len(excerpt)))

    @contextmanager
    def add_figure(
        self,
        name: str,
        caption: str,
        row_count: int = 1,
        column_count: int = 1,
        *,
        row_height_inches: float = 3.6,
        **subplots: Any,
    ) -> Iterator[tuple[Figure, list[Axes]]]:
        """Add a figure, whose file is `name`.png. It is rendered when the block ends.

        The report's style applies only inside the block. Matplotlib's backend is not used or changed.

        Args:
            name: The key in `figures`.
            caption: The text below the figure.
            row_count: The number of rows of axes.
            column_count: The number of columns of axes.
            row_height_inches: The height of each row.
            **subplots: Passed to `Figure.subplots`.

        Yields:
            The figure, and its axes in row-major order.
        """
        with create_figure(row_height_inches * row_count) as figure:
            yield figure, list(figure.subplots(row_count, column_count, squeeze=False, **subplots).flat)
            if self.figure_footnote:
                add_footnote(figure, self.figure_footnote)
        self._blocks.append(_FigureBlock(name, caption, figure, render_figure(figure, "png")))

    def encode_file(self, name: str, vector_formats: Sequence[str] = ()) -> bytes:
        """Return the content of one of the report's files. `index.html` links to the figures in `vector_formats`.

        Raises:
            NotFoundError: The report has no file `name`.
        """
        if name not in self._list_file_names(list(VectorFormat)):
            raise NotFoundError(f"The report has no file {name}.")
        if name == PAGE_FILE_NAME:
            return self._render_html(is_document=True, vector_formats=vector_formats).encode()
        if name == WORKBOOK_FILE_NAME:
            return self._encode_workbook()
        stem, _, file_format = name.rpartition(".")
        if file_format in VectorFormat:
            return render_figure(self.figures[stem], file_format)
        block = next(block for block in self._blocks if not isinstance(block, _TextBlock) and block.file_name == name)
        return block.encode_csv() if isinstance(block, _TableBlock) else block.png

    def write_files(
        self, output_directory: Path | str, input_paths: Sequence[Path] = (), *, figure_format: str | None = None
    ) -> Path:
        """Write `index.html`, the tables as CSV, the figures as PNG and any workbook, replacing an earlier report.

        Args:
            output_directory: Created if it does not exist.
            input_paths: Files that must be neither overwritten nor deleted.
            figure_format: `"svg"` or `"pdf"`, to write each figure in that format as well.

        Returns:
            The path of `index.html`, which displays without the other files.

        Raises:
            InputError: `figure_format` is unknown.
            ConflictError: The report would replace one of `input_paths`, or a workbook, SVG or PDF file that is not
                part of an earlier report.
            ConfigurationError: `output_directory` cannot be written.
        """
        if figure_format is not None and figure_format not in VectorFormat:
            raise InputError(f"{format_option('figure_format', figure_format)} is unknown. Choose svg or pdf.")
        output_directory = Path(output_directory)
        vector_formats = [figure_format] if figure_format else []
        paths = [output_directory / name for name in self._list_file_names(vector_formats)]
        protected_paths = {path.resolve() for path in input_paths}
        try:
            earlier_paths = _list_earlier_report_paths(output_directory)
            for path in paths:
                is_unrelated = path.suffix in (".xlsx", ".svg", ".pdf") and path not in earlier_paths and path.exists()
                if is_unrelated or path.resolve() in protected_paths:
                    raise ConflictError(
                        f"The report would overwrite your {path}. Choose another "
                        f"{format_option('output_directory')} folder."
                    )
            contents = {path: self.encode_file(path.name, vector_formats) for path in paths}
            output_directory.mkdir(parents=True, exist_ok=True)
            # An earlier report's tables and figures could be mistaken for results of this one.
            for path in earlier_paths:
                if path.resolve() not in protected_paths:
                    path.unlink(missing_ok=True)
            for path, content in contents.items():
                path.write_bytes(content)
        except OSError as error:
            raise _make_write_error(output_directory, error) from None
        return output_directory / PAGE_FILE_NAME

    def _list_file_names(self, vector_formats: Sequence[str]) -> list[str]:
        names = [block.file_name for block in self._blocks if not isinstance(block, _TextBlock)]
        names += [f"{name}.{file_format}" for name in self.figures for file_format in vector_formats]
        if self.has_workbook:
            names.append(WORKBOOK_FILE_NAME)
        return [*dict.fromkeys(names), PAGE_FILE_NAME]

    def _encode_workbook(self) -> bytes:
        captions: dict[str, str] = {}
        for block in self._blocks:
            if isinstance(block, _TableBlock):
                captions.setdefault(block.name, block.caption)
        return encode_workbook(self.title, [self.subtitle, *self.findings], self.tables, captions)

    def _render_html(self, *, is_document: bool, vector_formats: Sequence[str] = ()) -> str:
        source = files(str(__package__)).joinpath("page.html.j2").read_text("utf-8")
        return jinja2.Template(source, autoescape=True).render(
            page=self,
            blocks=self._blocks,
            is_document=is_document,
            vector_formats=vector_formats,
            workbook_name=WORKBOOK_FILE_NAME,
        )


def check_output_directory(output_directory: Path) -> None:
    """Check, before a long computation, that a report can be written to `output_directory`.

    Raises:
        ConflictError: It holds CSV, PNG or `index.html` files that are not an earlier report.
        ConfigurationError: It cannot be written.
    """
    page_path = output_directory / PAGE_FILE_NAME
    try:
        existing_path = next(path for path in (output_directory, *output_directory.parents) if path.exists())
        TemporaryFile(dir=existing_path).close()
        if page_path.is_file() and _GENERATOR_TAG in page_path.read_bytes():
            return
        user_paths = [path for pattern in ("*.csv", "*.png", PAGE_FILE_NAME) for path in output_directory.glob(pattern)]
    except OSError as error:
        raise _make_write_error(output_directory, error) from None
    if user_paths:
        raise ConflictError(
            f"The report could overwrite your files, such as {min(user_paths)}. "
            f"Give {format_option('output_directory')} a new folder."
        )


def _list_earlier_report_paths(directory: Path) -> list[Path]:
    """Return the files to which the report in `directory` links, if there is one."""
    page_path = directory / PAGE_FILE_NAME
    page = page_path.read_bytes() if page_path.is_file() else b""
    if _GENERATOR_TAG not in page:
        return []
    names = re.findall(rb'href="([\w-]+\.(?:csv|png|svg|pdf|xlsx))"', page)
    return [directory / name.decode() for name in names]


def _make_write_error(directory: Path, error: OSError) -> ConfigurationError:
    return ConfigurationError(
        f"Cannot write to {directory}: {error.strerror}. Choose another {format_option('output_directory')} folder."
    )


def _list_rows(table: pd.DataFrame) -> list[list[Any]]:
    return table.to_numpy(object).tolist()


def _format_timestamp(timestamp: pd.Timestamp) -> str:
    """Format as ISO 8601. A midnight without a time zone is a date."""
    return timestamp.isoformat().removesuffix("T00:00:00").replace("+00:00", "Z")


def _format_csv_cell(cell: Any) -> Any:
    if pd.isna(cell):
        return ""
    if isinstance(cell, float):
        return f"{cell:.8g}"
    if isinstance(cell, pd.Timestamp):
        return _format_timestamp(cell)
    return escape_csv_cell(cell)


def _format_html_cell(cell: Any) -> str:
    if pd.isna(cell):
        return "–"
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 100 <= abs(cell) < math.inf else f"{cell:.3g}"
    if isinstance(cell, pd.Timestamp):
        return _format_timestamp(cell)
    return str(cell)
