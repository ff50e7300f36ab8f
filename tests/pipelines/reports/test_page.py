import matplotlib
import pandas as pd
import pytest

from smogcast.models.errors import ConflictError
from smogcast.pipelines.reports.figures import COLOURS
from smogcast.pipelines.reports.page import ReportPage

MARKUP = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def page():
    page = ReportPage(MARKUP, MARKUP)
    page.add_heading(MARKUP)
    page.add_paragraph(MARKUP)
    page.add_finding(MARKUP)
    page.add_table("stations", MARKUP, {MARKUP: [MARKUP]})
    with page.add_figure("series", f'"{MARKUP}', row_height_inches=1) as (_, [panel]):
        panel.plot([0, 1], color="C0", linewidth=10)
    return page


def test_notebook_html_is_escaped_and_self_contained(page):
    html = page._repr_html_()
    assert "<script" not in html
    assert html.count("&lt;script&gt;") == 10
    assert "data:image/png;base64," in html
    for text in ("href=", "<html", "<meta", "body {"):
        assert text not in html


def test_repr_gives_counts(page):
    assert repr(page) == f"<ReportPage {MARKUP!r}: findings=1, tables=1, figures=1>"


def test_editing_returned_table_does_not_change_page(page):
    table = page.tables["stations"]
    table.loc[0, MARKUP] = "edited"
    assert page.tables["stations"].loc[0, MARKUP] == MARKUP


def test_redrawn_figure_keeps_palette(page, tmp_path):
    page.figures["series"].savefig(tmp_path / "series.svg")
    assert COLOURS[0] in (tmp_path / "series.svg").read_text("utf-8")
    assert page.figures["series"]._repr_png_().startswith(b"\x89PNG")


def test_figure_leaves_matplotlib_settings_unchanged():
    with matplotlib.rc_context({"font.size": 33}):
        expected_settings = matplotlib.rcParams.copy()
        with ReportPage("Test").add_figure("empty", "") as (figure, _):
            pass
        assert dict.items(matplotlib.rcParams.copy()) == dict.items(expected_settings)
    assert figure.canvas.manager is None


def test_csv_has_iso_times_and_dates(tmp_path):
    page = ReportPage("Test")
    columns = {"time": pd.to_datetime(["2024-01-02T00:00Z"]), "date": pd.to_datetime(["2024-01-02"])}
    page.add_table("times", "", columns)
    page.write_files(str(tmp_path))
    assert (tmp_path / "times.csv").read_text().splitlines() == ["time,date", "2024-01-02T00:00:00Z,2024-01-02"]


def test_input_file_is_not_overwritten(tmp_path):
    input_path = tmp_path / "series.csv"
    input_path.write_text("original")
    page = ReportPage("Test")
    page.add_table("series", "", {"a": [1]})
    with pytest.raises(ConflictError, match="overwrite"):
        page.write_files(tmp_path, [input_path])
    assert input_path.read_text() == "original"


def test_vector_figures_are_written_replaced_and_never_overwrite_other_files(page, tmp_path):
    page.write_files(tmp_path, figure_format="svg")
    assert "<text" in (tmp_path / "series.svg").read_text("utf-8")
    page.write_files(tmp_path, figure_format="pdf")
    assert (tmp_path / "series.pdf").read_bytes().startswith(b"%PDF")
    assert not (tmp_path / "series.svg").exists()
    (tmp_path / "series.svg").write_text("original")
    with pytest.raises(ConflictError, match="overwrite"):
        page.write_files(tmp_path, figure_format="svg")
    assert (tmp_path / "series.svg").read_text() == "original"
