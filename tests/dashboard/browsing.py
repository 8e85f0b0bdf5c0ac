"""What a user does in the browser."""

import pytest
from playwright.sync_api import expect

# The browser finds it on loopback, but trusts it no more than any other host on plain http.
PLAIN_HOST = "kaon.test"


def sign_in(page, user, password):
    expect(page.get_by_label("User")).to_be_focused()
    page.get_by_label("User").fill(user)
    page.get_by_label("Password").fill(password)
    page.keyboard.press("Enter")


def visit_as_admin(page, cloud, view):
    page.goto(f"{cloud.server.origin}/ui#/{view}")
    sign_in(page, "admin", cloud.server.openrc["OS_PASSWORD"])


def go(page, view):
    page.get_by_role("navigation", name="Views").get_by_role("link", name=view).click()


def shows(page, *texts):
    for text in texts:
        expect(page.get_by_role("main")).to_contain_text(text, use_inner_text=True)


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def tab_to(page, target):
    for _ in range(30):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"Tab does not reach {target}")


def hurry(page):
    """Have it update now, as when its tab comes to the front."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
