import shutil

import pytest
from audit.samples import CALLS, HOSTILE, RESULTS

from evoundo.audit.reports import page as html
from evoundo.audit.reports.report import AuditReport

playwright = pytest.importorskip("playwright.sync_api", reason="needs the `browser` dependency group")
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = driver.chromium.launch(executable_path=BROWSER, args=offline)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, tmp_path):
    """The open page. It must ask for nothing else, and nothing in it may fail or open a dialog."""
    file = tmp_path / "report.html"
    file.write_text(html.render(AuditReport([*RESULTS, *CALLS], database="/long" * 12)), encoding="utf-8")
    page, events = browser.new_page(), []
    page.on("request", lambda request: events.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(what))
    page.goto(file.as_uri())
    yield page
    page.close()
    assert events == [file.as_uri()]


def shown(page):
    return page.locator(".change:visible .id").all_inner_texts()


@pytest.mark.long
def test_search_narrows_the_list_and_opens_its_groups(page):
    unfolded = ["AjvZBh7q", "soul", "escapes", "overwritten", "wrong", "dist", "guarded", "fine"]
    assert shown(page) == unfolded
    page.fill("#search", "RAISE once")
    assert shown(page) == ["overwritten"] and page.inner_text("#count") == "1 of 241"
    page.fill("#search", "blind-only")
    assert shown(page) == ["blind"]
    page.fill("#search", "")
    page.click("#remote summary >> text=telegram >> nth=0")
    assert set(shown(page)) == {*unfolded, "chat"}


def test_a_change_opens_to_its_counterexample_and_diff(page):
    change = page.locator(".change", has_text="hard-coded undo")
    change.locator("summary").click()
    assert change.locator(".removed").inner_text().strip() == "-retries: 3"
    assert "retries is 7" in change.inner_text() and "Save the old value." in change.inner_text()


@pytest.mark.long
def test_a_phone_shows_the_first_loss_at_once_and_text_from_a_log_as_text(page):
    page.set_viewport_size({"width": 360, "height": 700})
    first = page.locator(".change").first
    assert "Deleted skills/notes" in first.inner_text() and first.bounding_box()["y"] < 550
    page.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")
    assert page.locator("#escaped .what").text_content() == HOSTILE.replace("\0", "")
    assert (page.title(), page.locator("script").count(), page.locator("img").count()) == ("EvoUndo audit", 1, 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
