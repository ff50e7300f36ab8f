"""The morning page in a real browser."""

import os
from copy import replace
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from support.console_harness import OFFLINE_BROWSER_FLAGS
from support.servers import require_program
from support.service_harness import DEMO_NOW, HOUR, START_TIME, ServiceHarness, replicate_stations, run_cli

NAME_WITH_MARKUP = "<script>document.title = 'taken'</script> & \"Co\""


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"), args=OFFLINE_BROWSER_FLAGS)


def open_page(browser, directory, now, width=1280):
    run_cli("report", "--out", "page.html", "--now", now.isoformat(), cwd=directory)
    page = browser.new_page(viewport={"width": width, "height": 900})
    errors = []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: errors.append(message.text))
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.clock.install(time=now.to_pydatetime())
    page.goto((directory / "page.html").as_uri())
    assert not errors
    assert all(url.startswith("file:") for url in requested_urls)
    return page


@pytest.mark.parametrize("station_count", [2, 69])
def test_page_fits_desktop_and_phone_widths_and_escapes_names(browser, life, station_count):
    town = replicate_stations(life.town, station_count)
    town.stations.loc[0, "name"] = NAME_WITH_MARKUP
    life = ServiceHarness(life.directory, town)
    life.run_tick(START_TIME)
    for width in (1280, 360):
        page = open_page(browser, life.directory, START_TIME + HOUR / 4, width)
        if directory := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(directory, f"{station_count}-{width}.png"), full_page=True)
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert all(table.bounding_box()["width"] < width for table in page.locator("#pm10 table").all())
        assert page.locator("#pm10 tbody tr").count() == page.locator("#pm10 figure").count() == station_count
        assert NAME_WITH_MARKUP in page.locator("#pm10").inner_text()
        assert page.title() != "taken"
        assert "nan" not in page.content().lower().replace("tabular-nums", "")


def test_demo_page_has_every_section_and_becomes_stale_while_open(browser, lived):
    page = open_page(browser, lived, pd.Timestamp(DEMO_NOW))
    assert "is expected to be exceeded" in page.locator("#verdicts article").nth(1).inner_text()
    for selector in (
        "#pm10 .change",
        "#alerts .notice",
        "#yesterday tbody tr",
        "#similar tbody tr",
        "#budget tbody tr",
        "#health tr",
    ):
        assert page.locator(selector).count(), selector
    assert page.pdf().startswith(b"%PDF")
    assert page.locator("#stale").is_hidden()
    page.clock.fast_forward("01:21:00")
    assert page.locator("#stale").is_visible()


def test_stale_page_loses_green_ticks_and_data_age(browser, life):
    readings = life.town.readings
    life.town = replace(life.town, readings=readings.assign(pm10=readings["pm10"] / 9, no2=readings["no2"] / 9))
    life.run_tick(START_TIME)

    def find_all_clear_markers(page):
        text = page.locator("body").inner_text()
        phrases = [phrase for phrase in ("✓", "0 h", "Below thresholds", "not expected") if phrase in text]
        return phrases, page.locator(".clear").count() > 0

    page = open_page(browser, life.directory, START_TIME + HOUR / 4)
    assert find_all_clear_markers(page) == (["✓", "0 h", "Below thresholds", "not expected"], True)
    page.clock.fast_forward("01:30:00")
    assert find_all_clear_markers(page) == ([], False)

    page = open_page(browser, life.directory, START_TIME + 2 * HOUR)
    assert find_all_clear_markers(page) == ([], False)
    source = (life.directory / "page.html").read_text(encoding="utf-8")
    assert "✓" not in source
    assert 'class="clear"' not in source


def test_yesterdays_measured_mean_is_the_plain_mean_or_the_official_value(browser, lived):
    readings = pd.concat(map(pd.read_csv, lived.glob("inbox/done/*/readings-*.csv")))
    mean = readings[readings["time"].str.startswith("2024-02-09") & (readings["station"] == "park")]["pm10"].mean()
    (lived / "official.csv").write_text("day,station,pm10\n2024-02-09,market,77\n")
    run_cli("import", "official.csv", cwd=lived)
    rows = open_page(browser, lived, pd.Timestamp(DEMO_NOW)).locator("#yesterday tbody tr").all_inner_texts()
    measured = {tuple(cells[:2]): int(cells[3]) for cells in (row.split("\t") for row in rows)}
    assert (measured["Hill Park", "PM10"], measured["Market Square", "PM10"]) == (round(mean), 77)
