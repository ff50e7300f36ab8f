from smogcast.pipelines.reports.page import ReportPage


def test_new_report_leaves_no_file_of_the_earlier_one(tmp_path):
    earlier = ReportPage("Backtest")
    earlier.add_table("alerts", "Hits", [{"hits": 3}])
    with earlier.add_figure("target", "Target plot"):
        pass
    earlier.write_files(tmp_path)
    (tmp_path / "own.csv").write_text("a\n1\n")
    assert {path.name for path in tmp_path.iterdir()} == {"index.html", "alerts.csv", "target.png", "own.csv"}
    ReportPage("Backtest").write_files(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"index.html", "own.csv"}
