"""A forecaster's morning in headless Chromium."""

import re
from datetime import timedelta

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright
from support.console_harness import OFFLINE_BROWSER_FLAGS, PASSWORD
from support.servers import require_program

from smogcast.pipelines.demo.scenario import DEMO_MAP_TOML

AXE_OPTIONS = {
    "runOnly": {"type": "tag", "values": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"]},
    "resultTypes": ["violations"],
}
HOSTILE_TEXT = "</textarea><script>document.title='taken'</script><img src=x onerror=alert(1)>{{ 7*7 }}" + "W" * 90
DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 320, "height": 700}, "has_touch": True, "color_scheme": "dark"}
MAX_TAB_PRESSES = 60

expect.set_options(timeout=60_000)  # the default of 5 s can pass on a busy machine


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"), args=OFFLINE_BROWSER_FLAGS)


@pytest.fixture
def open_page(browser, console):
    """Open the console in a new browser profile. No page may have a script error, break its policy or call out."""
    contexts = []
    problems = []

    def open_console(name=None, **options):
        context = browser.new_context(base_url=console.url, **(options or DESKTOP))
        contexts.append(context)
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: "status of 4" in message.text or problems.append(message.text))
        page.on("request", lambda request: "//127.0.0.1:" in request.url or problems.append(request.url))
        page.goto("/console")
        if name:
            sign_in(page, name)
        return page

    yield open_console
    for context in contexts:
        context.close()
    assert problems == []


def sign_in(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    click_button(page, "Sign in")


def click_button(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name).first.click()


def click_link(page, name):
    with page.expect_navigation():
        page.get_by_role("link", name=name).first.click()


def check_page(page):
    """Assert that the page has no WCAG 2.2 AA violation, fits its width, and ran no user's script."""
    violations = Axe().run(page, options=AXE_OPTIONS).response["violations"]
    assert [(item["id"], item["nodes"][0]["html"]) for item in violations] == [], page.url
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], page.url
    assert page.title() != "taken"


def set_tomorrow(page, value, reason):
    click_link(page, "Change Smogville PM10 tomorrow")
    page.get_by_label("at the highest station").fill(value)
    page.get_by_label("Reason").fill(reason)


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_whole_morning_is_accessible_escapes_text_and_survives_a_restart(console, open_page, device):
    channel = '[[alerts.channels]]\nname = "archive"\ntype = "cap"\nfolder = "cap"\npublic = true'
    console.write_settings(alerts='languages = ["en", "de"]', tables=channel)
    console.start()
    page = open_page(**device)
    check_page(page)
    sign_in(page, "first.user")
    expect(page.locator("#days article").nth(1)).to_contain_text("Likeliest")
    expect(page.locator("#days article").first).to_contain_text("does not count for information or alert")
    check_page(page)

    click_link(page, "Stations")
    page.get_by_label("Station, zone or pollutant").fill("RING pm10")
    click_button(page, "Search")
    expect(page.locator("tbody tr")).to_contain_text(["does not count for information or alert"])
    check_page(page)
    click_link(page, "Ring Road")
    chart = page.get_by_role("slider", name="Hourly PM10")
    (chart.tap if device is PHONE else chart.hover)(position={"x": 1, "y": 50})
    expect(page.locator("#pm10 .readout").first).to_contain_text("Thu 09:00")
    check_page(page)

    click_link(page, "Bulletin")
    set_tomorrow(page, "160", HOSTILE_TEXT)
    check_page(page)
    click_button(page, "Save in the draft")
    check_page(page)
    page.get_by_label("Text (en)").fill(HOSTILE_TEXT)
    click_button(page, "Save and preview")
    expect(page.locator("#alert-changes")).to_contain_text("PM10 information")
    check_page(page)
    click_button(page, "Sign and publish")
    check_page(page)

    click_link(page, "Alerts")
    check_page(page)
    with page.expect_navigation():
        page.locator("#published tr", has_text="PM10").get_by_role("link").click()
    page.get_by_text("Amend", exact=True).click()
    page.get_by_label("Peak").fill("185")
    page.get_by_label("Note for the public").fill(HOSTILE_TEXT)
    click_button(page, "Preview the amendment")
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    check_page(page)
    click_button(page, "Approve and publish")
    expect(page.locator("#flash")).to_contain_text("as version 2")
    alert_url = page.url

    page.goto("about:blank")  # a request during the restart would be reported as an error
    console.start()
    page.goto(alert_url)
    expect(page.locator("#preview")).to_contain_text("archive: delivered")
    click_link(page, "Archive")
    check_page(page)
    click_link(page, "2024-02-10, version 1")
    expect(page.locator("#record tbody tr").first).to_contain_text(f"first.user: {HOSTILE_TEXT}")
    expect(page.locator("#record tbody tr").first).to_contain_text("160")
    for path in ("skill", "reports", "health", "audit", "account", "alerts/new", "nothing"):
        page.goto(f"/console/{path}")
        check_page(page)
    page.goto(f"{console.public_url}/de.html")
    expect(page.locator("#index article").nth(1)).to_contain_text("185")
    expect(page.locator("#discussion")).to_contain_text(HOSTILE_TEXT)
    check_page(page)
    assert len(list(console.directory.glob("cap/*pm10*.xml"))) == 2


def test_morning_by_keyboard_alone(console, open_page):
    console.start()
    page = open_page()

    def move_focus(locator):
        element = locator.first.element_handle()
        for _ in range(MAX_TAB_PRESSES):
            if element.evaluate("element => element === document.activeElement"):
                assert element.evaluate("element => getComputedStyle(element).outlineStyle") != "none"
                return
            page.keyboard.press("Tab")
        pytest.fail(f"{locator} cannot be reached with Tab")

    def type_text(label, text):
        move_focus(page.get_by_label(label))
        page.keyboard.type(text)

    def activate(role, name):
        move_focus(page.get_by_role(role, name=name))
        with page.expect_navigation():
            page.keyboard.press("Enter")

    type_text("Name", "first.user")
    type_text("Password", PASSWORD)
    activate("button", "Sign in")
    activate("link", "Old Works")
    move_focus(page.get_by_role("slider", name="Hourly PM10"))
    page.keyboard.press("ArrowRight")
    expect(page.locator("#pm10 .readout").first).to_contain_text("Sat 10:00: guidance")
    activate("link", "Bulletin")
    activate("link", "Change Smogville PM10 tomorrow")
    type_text("at the highest station", "160")
    type_text("Reason", "Fog")
    activate("button", "Save in the draft")
    type_text("Text (en)", "Still air. ")
    activate("button", "Save and preview")
    activate("button", "Sign and publish")
    expect(page.locator("#discussion")).to_contain_text("Still air.")
    expect(page.locator("#flash")).to_contain_text("signed and published")


def test_two_users_lose_nothing_and_are_told_of_new_guidance(console, open_page):
    console.start()
    first = open_page("first.user")
    second = open_page("second.user")
    for page, text in ((first, "First text"), (second, "Second text")):
        click_link(page, "Prepare the bulletin")
        page.get_by_label("Text (en)").fill(text)
    console.issue_no2_alert_guidance()
    first.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(first.locator("#live")).to_contain_text("NO2, Sunday")
    click_button(first, "Save and preview")
    expect(first.locator("#changes")).to_contain_text("now alert level")

    click_button(second, "Save and preview")
    expect(second.locator("#error")).to_contain_text("first.user changed this")
    expect(second.locator("#discussion .notice")).to_contain_text("First text")
    expect(second.get_by_label("Text (en)")).to_have_value("Second text")
    click_button(second, "Save and preview")

    click_button(first, "Sign and publish")
    expect(first.locator("#error")).to_contain_text("changed after your preview")
    click_button(first, "Sign and publish")
    expect(first.locator("#discussion")).to_contain_text("Second text")
    click_button(second, "Sign and publish")
    expect(second.locator("#error")).to_contain_text("first.user has signed this already")


def test_viewer_cannot_write_and_an_expired_session_keeps_the_text(console, open_page):
    console.start()
    page = open_page("read.only")
    click_link(page, "Bulletin")
    expect(page.get_by_role("link", name="Change")).to_have_count(0)
    page.goto("/console/bulletin/forecast?zone=Smogville&pollutant=pm10&day=2024-02-11")
    page.get_by_label("at the highest station").fill("160")
    page.get_by_label("Reason").fill("Typed text")
    click_button(page, "Save in the draft")
    expect(page.locator("#error")).to_contain_text("can only read")

    page = open_page("first.user")
    click_link(page, "Bulletin")
    set_tomorrow(page, "160", "Typed text")
    console.now += timedelta(hours=12)
    click_button(page, "Save in the draft")
    expect(page.locator("#error")).to_contain_text("Your session has ended")
    expect(page.get_by_label("Your unsaved text")).to_have_value("Typed text")
    assert {entry.source for entry in console.build_draft().bulletin.entries} == {"guidance"}


def test_served_morning_page_works_under_its_policy(console, open_page):
    console.start()
    page = open_page()
    page.goto("/")
    expect(page.locator("#stale")).to_be_visible()  # its script compares with the browser's real clock


def test_map_switches_layers_and_finds_a_place_on_a_phone(console, open_page):
    console.write_settings(tables=DEMO_MAP_TOML)
    console.start().sign_bulletin()
    page = open_page("read.only", **PHONE)
    for url in ("/", console.public_url, "/console/bulletin/preview", "/console/map?at=50.05,19.9"):
        page.goto(url)
        page.get_by_label("Show").select_option(label="PM10, daily mean: chance above 90 µg/m³")
        page.locator(".map-day").select_option("2024-02-12")
        expect(page.locator(".map-figure figcaption")).to_contain_text("90 µg/m³ · Monday", use_inner_text=True)
        expect(page.locator(".map-bands")).to_contain_text("%")
        page.get_by_label("Find a place").fill("east e")
        expect(page.locator(".map-result")).to_contain_text(re.compile(r"East End Saturday.*Monday 12 February: .*%"))
        expect(page.locator(".map-highlight")).to_be_visible()
    page.locator(".map-image g:visible [data-place]").last.tap()
    expect(page.locator(".map-result")).to_contain_text(re.compile("Old Works|Ring Road|Market Square"))
    expect(page.locator("#point tbody tr")).to_have_count(6)
    expect(page.locator("#point tbody tr").first).to_contain_text(re.compile("limit 50: .*% information 90: .*%"))
    check_page(page)
