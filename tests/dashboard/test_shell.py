"""What is around the views, in Chromium: signing in, staying live, and keeping one's place."""

import time
from contextlib import ExitStack, closing

import psutil
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from kaon.identity.tokens import Signer
from kaon.store.database import Database
from tests.dashboard.browsing import PLAIN_HOST, go, hurry, row, shows, sign_in, visit_as_admin
from tests.outside.cloud import Cloud as OutsideCloud
from tests.support.client import Client
from tests.support.ovn import paused
from tests.support.server import Server
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


@pytest.fixture(scope="module")
def joined(server):
    """A Kaon for which `server` is the outside Keystone."""
    with ExitStack() as stack:
        keystone = OutsideCloud(server.state_dir / "openrc", stack)
        yield stack.enter_context(Server(config=keystone.section("keystone_authtoken")))


@pytest.fixture
def page(page):
    """Its stopwatch stands still: what it remembers never grows old, and it takes no long rest."""
    page.add_init_script("performance.now = () => 0")
    return page


def paste_token(page, token):
    shows(page, "openstack token issue")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def visit(page, joined, client, view, host="127.0.0.1"):
    """Gives the same user as a client of that Kaon."""
    page.goto(f"{joined.origin.replace('127.0.0.1', host)}/ui#/{view}")
    paste_token(page, f" {client.token} ")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    return Client(joined.origin, client.token, client.project_id)


def expired(server, token):
    """The same token, as it is when its hour is over."""
    with closing(Database(server.database)) as database:
        signer = Signer(database)
        return signer.sign(replace(signer.verify(token), expires_at=int(time.time()) - 1))


def expire_session(page, server):
    session = page.evaluate("import('/ui/assets/api.js').then((api) => api.session)")
    ended = session | {"token": expired(server, session["token"])}
    page.evaluate("(s) => import('/ui/assets/api.js').then((api) => api.keepSession(s))", ended)
    hurry(page)
    shows(page, "Your session has ended.")


def is_scrolled_to(page, top):
    eventually(lambda: page.evaluate("scrollY") == top, 60, what=f"a scroll to {top}")


def test_an_outside_keystones_token_is_checked_and_expires(page, server, joined):
    member = server.project("member")
    Client(joined.origin, member.token).network(name="ours")
    page.goto(f"{joined.origin}/ui#/topology?search=ours")
    for token, refusal in ("two words", "not a token"), (expired(server, member.token), "Log in"):
        paste_token(page, token)
        expect(page.get_by_role("main").get_by_role("alert")).to_contain_text(refusal)
    paste_token(page, member.token)
    expect(row(page, "ours")).to_be_visible()

    expire_session(page, server)
    expect(row(page, "ours")).to_have_count(0)
    paste_token(page, member.token)
    expect(row(page, "ours")).to_be_visible()
    expect(page.get_by_role("searchbox")).to_have_value("ours")


def test_a_new_role_brings_its_tabs_and_a_password_login_expires(page, server):
    member = server.user("member")
    identity = "/identity/v3"
    login = {"user": {"name": "climber", "password": "secret"}}
    server.admin.request("PATCH", f"{identity}/users/{member.user_id}", login).ok()
    page.goto(f"{server.origin}/ui#/findings")
    sign_in(page, "climber", "secret")
    shows(page, "This view is for admins")
    tabs = page.get_by_role("navigation", name="Views")
    expect(tabs).to_contain_text("Ports")
    expect(tabs).not_to_contain_text("Findings")

    [role] = server.admin.request("GET", f"{identity}/roles?name=admin").ok()["roles"]
    grant = f"{identity}/projects/{member.project_id}/users/{member.user_id}/roles/{role['id']}"
    server.admin.request("PUT", grant).ok()
    page.reload()
    shows(page, "Nothing is wrong")
    expect(tabs).to_contain_text("Findings")

    expire_session(page, server)
    sign_in(page, "climber", "secret")
    shows(page, "Nothing is wrong")


def test_back_after_signing_out_shows_nothing(page, server, joined):
    """A pasted token is not revoked, so a page that kept it would go on working."""
    visit(page, joined, server.project("member"), "topology").network(name="private")
    hurry(page)
    expect(row(page, "private")).to_be_visible()
    page.evaluate("""addEventListener("pageshow", ({ persisted }) => {
        sessionStorage.revived = JSON.stringify([persisted, document.body.textContent]);
    })""")
    page.goto(f"{joined.origin}/ui?again")
    page.get_by_role("button", name="Sign out").click()
    shows(page, "Sign in")

    # Playwright does not see a page that comes from that cache, until it loads anew.
    with page.expect_event("load"):
        page.evaluate("setTimeout(() => history.back())")
    shows(page, "Sign in")
    assert page.evaluate("[location.search, sessionStorage.revived]") == ["", '[true,""]']


def test_it_is_live_only_while_the_server_answers(page, server, joined):
    admin = visit(page, joined, server.admin, "findings")
    contact, trouble = page.locator("#contact"), page.get_by_role("alert")
    shows(page, "Nothing is wrong")
    expect(contact).to_have_text("Live")
    admin.port(admin.network("10.0.0.0/24"), {"binding:host_id": "nowhere"}, name="lost")
    joined.stop()
    try:
        hurry(page)
        expect(contact).to_have_text("Not live")
        expect(trouble).to_contain_text("Kaon does not answer. This page is as it was at")
        expect(page.get_by_role("main")).not_to_contain_text("Nothing is wrong")
    finally:
        joined.start()
    hurry(page)
    shows(page, "Unknown host nowhere")
    expect(contact).to_have_text("Live")
    expect(trouble).to_be_empty()

    go(page, "Ports")
    expect(row(page, "lost")).to_be_visible()
    with ExitStack() as hanging:
        serving = psutil.Process(joined.process.pid)
        for process in serving, *serving.children(recursive=True):
            hanging.enter_context(paused(process.pid))
        hurry(page)
        expect(contact).to_have_text("Waiting")
        expect(trouble).to_contain_text("Kaon is slow to answer. This page is as it was at")
        expect(row(page, "lost")).to_be_visible()
        page.get_by_role("searchbox").fill("other")
        expect(row(page, "lost")).to_have_count(0)
    expect(contact).to_have_text("Live")
    shows(page, "No ports match")


def test_a_list_keeps_its_place_and_its_last_page(page, server, joined):
    member = visit(page, joined, server.project("member"), "ports")
    on = {"network_id": member.network("10.0.0.0/24")["id"]}
    ports = member.create_many("port", [on | {"name": f"vm-{n}"} for n in range(101)])
    hurry(page)
    shows(page, "Page 1 of 3")
    page.get_by_role("link", name="Next").click()
    shows(page, "Page 2 of 3")
    is_scrolled_to(page, 0)

    link = page.get_by_role("row").nth(40).get_by_role("link").first
    link.scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    assert top > 0
    link.click()
    shows(page, "No host has plugged it.")
    page.go_back()
    expect(link).to_be_focused()
    is_scrolled_to(page, top)
    page.reload()
    is_scrolled_to(page, top)

    doomed = {"ports": [port["id"] for port in ports[1:]]}
    Client(joined.origin, server.admin.token).request(
        "POST", "/v2.0/kaon/delete-ports", doomed
    ).ok()
    hurry(page)
    expect(row(page, "vm-0")).to_be_visible()
    expect(page.get_by_role("main")).not_to_contain_text("Page")
    page.goto(f"{joined.origin}/ui#/topology?page=7")
    shows(page, "10.0.0.0/24")


def test_a_command_is_copied_on_plain_http(page, server, joined):
    visit(page, joined, server.project("member"), "ports", host=PLAIN_HOST)
    assert page.evaluate("navigator.clipboard") is None
    line = page.get_by_role("code").first.inner_text()
    page.get_by_role("button", name="Copy").first.click()
    page.evaluate("document.body.append(document.createElement('textarea'))")
    page.locator("textarea").press("Control+v")
    expect(page.locator("textarea")).to_have_value(line)


def test_on_a_phone_a_swipe_from_a_box_scrolls_and_a_tap_opens_it(page, server, joined):
    page.set_viewport_size({"width": 360, "height": 640})
    member = visit(page, joined, server.project("member"), "topology")
    member.create("router", name="box")
    hurry(page)
    graph = page.locator(".graph")
    expect(graph.locator("canvas").first).to_be_visible()

    def middle_of_the_box():
        """Once a frame has been drawn, since until then a touch finds the box where it was."""
        return graph.evaluate("""async (graph) => {
            const { x, y } = graph._cyreg.cy.$(".router").renderedPosition();
            graph.parentElement.scrollLeft = x - 250;
            for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
            const { left, top } = graph.getBoundingClientRect();
            return { x: left + x, y: top + y };
        }""")

    def scrolled():
        return graph.evaluate("(graph) => graph.parentElement.scrollLeft")

    page.touchscreen.tap(**middle_of_the_box())
    expect(page.get_by_role("searchbox")).not_to_have_value("")
    expect(page.locator("main.outdated")).to_have_count(0)
    start, before = middle_of_the_box(), scrolled()
    finger = page.context.new_cdp_session(page)
    for kind, points in [
        ("touchStart", [start]),
        *(("touchMove", [start | {"x": start["x"] - by}]) for by in range(20, 160, 20)),
        ("touchEnd", []),
    ]:
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    eventually(lambda: scrolled() > before, what="the drawing to scroll")


def test_a_trace_shows_both_ways_and_is_run_only_when_asked(page, cloud):
    page.set_viewport_size({"width": 360, "height": 640})
    traces = []
    page.on("request", lambda request: "/kaon/trace" in request.url and traces.append(request))
    visit_as_admin(page, cloud, "trace?source=web-1")
    page.get_by_label("To", exact=True).fill("db-1")
    page.get_by_label("Packet").select_option("TCP")
    page.get_by_label("Port", exact=True).fill("5432")
    page.keyboard.press("Enter")
    shows(page, "It arrives, and so does its reply.", "TCP to port 5432", "Delivered to port web-1")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for _ in range(2):
        with page.expect_response("**/kaon/caller"):
            hurry(page)
    assert len(traces) == 1

    page.get_by_label("From").fill("nobody")
    page.keyboard.press("Enter")
    shows(page, "'nobody' is no address")
    page.go_back()
    expect(page.get_by_label("From")).to_have_value("web-1")
    page.get_by_role("link", name="db-1").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("db-1")
