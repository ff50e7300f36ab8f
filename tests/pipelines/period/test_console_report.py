"""The demo's report, through the console: what was issued, and the files."""

import io
import json
import re
from contextlib import closing
from datetime import timedelta

import pandas as pd
from support.service_harness import DEMO_NOW, run_cli

from smogcast.state import bulletins

BASE_PATH = "/console/reports/2024-02/"


def test_report_shows_what_was_issued_and_serves_its_files(console, request):
    console.start()
    with closing(console.create_client()) as anonymous_client:
        assert anonymous_client.get(f"{BASE_PATH}index.html").status_code == 401
    client = console.create_client("read.only")
    request.addfinalizer(client.close)
    assert 'value="01" selected' in client.get("/console/reports").text
    assert client.get("/console/reports", params={"year": "20x4"}).status_code == 422

    response = client.get("/console/reports", params={"year": 2024, "month": "02", "station": ""})

    assert response.url.path == f"{BASE_PATH}index.html"
    assert "2024-02-01 to 2024-02-09" in response.text
    assert {"report.xlsx", "calendar.svg", "cycles.pdf", "polar.png"} <= set(re.findall(r'href="(.+?)"', response.text))
    assert re.search(r">PM10 at \w[^<]* \(\w+\)<", client.get(f"{BASE_PATH}polar.svg").text)
    assert client.get(f"{BASE_PATH}other.csv").status_code == 404
    tables = pd.read_excel(
        io.BytesIO(client.get(f"{BASE_PATH}report.xlsx").content), sheet_name=None, engine="openpyxl"
    )

    with console.open_store() as store:
        today = console.now.date()
        results = bulletins.load_results(store, today.replace(day=1), today - timedelta(days=1))
    scorecard = tables["scorecard"].set_index(["pollutant", "cases", "forecast"])
    for cases, forecast in (("every day", "guidance"), ("signed days", "signed")):
        pairs = [(getattr(item, forecast), item.measured) for item in results if item.pollutant == "pm10"]
        pairs = [(issued, measured) for issued, measured in pairs if issued]
        row = scorecard.loc["pm10", cases, forecast]
        assert row["count"] == len(pairs) > 0
        assert row["correct"] == sum(issued.level == measured.level for issued, measured in pairs)
        assert row["mean_error"] == round(sum(abs(a.value - b.value) for a, b in pairs) / len(pairs), 1)

    history = run_cli("alerts", "--all", "--format", "json", "--now", DEMO_NOW, cwd=console.directory).out
    expected = {row["id"]: row["decided_by"] for row in json.loads(history) if row["issued"] < "2024-02-10"}
    assert tables["alerts"].set_index("id")["decided_by"].fillna("").to_dict() == expected
    assert any(expected.values())
