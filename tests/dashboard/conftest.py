import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.bandwidth.conftest import site  # noqa: F401 (a fixture)
from tests.dashboard.browsing import PLAIN_HOST
from tests.dashboard.cloud import Cloud
from tests.support.needs import unavailable
from tests.support.ovn import managed_ovn

# After a slow answer the page rests for up to 30 s.
PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        unavailable("chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        options = {
            "executable_path": chromium,
            "args": ["--disable-gpu", f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1"],
            "ignore_default_args": ["--disable-back-forward-cache"],
        }
        with playwright.chromium.launch(**options) as browser:
            yield browser


@pytest.fixture
def page(browser):
    """It fails the test at any error of a script, breach of the policy or call to another host."""
    faults, hosts = [], set()

    def note(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    with browser.new_context(viewport={"width": 1240, "height": 600}, has_touch=True) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", faults.append)
        page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
        yield page
    assert faults == []
    assert len(hosts) == 1


@pytest.fixture(scope="module")
def cloud(ovn_tools):
    with managed_ovn() as ovn:
        yield Cloud(ovn)
