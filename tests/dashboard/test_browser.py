"""The views in Chromium."""

import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from playwright.sync_api import expect

from kaon.networking.subjects.ports import status
from kaon.store.database import Database
from tests.bandwidth.helpers import Site
from tests.dashboard.browsing import go, hurry, row, shows, sign_in, tab_to, visit_as_admin
from tests.support import routers
from tests.support.ovn import Chassis
from tests.support.server import Server, clean_environment
from tests.support.waiting import eventually

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;"
# Whether the drawing has a pixel in the colour that the style sheet gives to a failure.
HAS_RED = """() => {
    const red = getComputedStyle(document.body).getPropertyValue("--bad");
    const wanted = [1, 3, 5].map((n) => parseInt(red.slice(n, n + 2), 16));
    const canvas = document.querySelector("canvas[data-id$=node]");
    if (!canvas?.height) return false;
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    for (let at = 0; at < data.length; at += 4) {
        if (wanted.every((value, n) => data[at + n] === value)) return true;
    }
    return false;
}"""


def wait_until_red(page, is_red):
    eventually(lambda: page.evaluate(HAS_RED) == is_red, 60, what=f"red to be {is_red}")


def test_a_path_turns_red_when_bfd_drops_and_nothing_else_moves(page, cloud):
    visit_as_admin(page, cloud, "topology")
    shows(page, "3 gateway paths up.")
    path, drawing = row(page, "172.24.0.1"), page.get_by_role("img", name="A drawing")
    expect(drawing.locator("canvas").first).to_be_visible()
    assert not page.evaluate(HAS_RED)
    link = path.get_by_role("link", name="isp-a")
    tab_to(page, link)
    before = drawing.bounding_box()
    assert page.evaluate("scrollY") > 0

    cloud.set_bfd("172.24.0.1", "down")
    shows(page, "1 of 3 gateway paths is down.")
    expect(path).to_contain_text("BFD down 172.24.0.1 does not answer BFD.")
    wait_until_red(page, True)
    expect(link).to_be_focused()
    assert drawing.bounding_box() == before

    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 26)")
    wait_until_red(page, True)
    cloud.answer_bfd()
    wait_until_red(page, False)
    page.keyboard.press("Enter")
    shows(page, "Network: isp-a", "172.24.0.2")
    page.go_back()
    box = {"x": 0.875 * before["width"], "y": 95}  # the first of the last column
    eventually(lambda: drawing.hover(position=box) or page.locator(".pointing").count())
    drawing.click(position=box)
    shows(page, "Network: db", "db-1")


def test_an_admin_sees_each_subject_even_on_a_narrow_screen(page, cloud):
    page.set_viewport_size({"width": 360, "height": 640})
    visit_as_admin(page, cloud, "hosts")
    for view, *texts in [
        ("Hosts", "2 hosts alive.", "physnet0, physnet1", "1 failed to bind"),
        ("Bandwidth", "9 Gbit/s of 11 Gbit/s", "9 Gbit/s of 10 Gbit/s 90%", "Not offered"),
        ("Segments", "For shop", "2 of 4 used (50%)", "shop 200\N{EN DASH}201 2 IDs"),
        ("Topology", "10.9.0.0/24", "vlan 200"),
        ("Findings", "Error port one-too-many", "Host host1 is full"),
    ]:
        go(page, view)
        shows(page, *texts)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), view
    page.get_by_role("link", name="one-too-many").first.click()
    reason = cloud.ports["one-too-many"]["binding:failure_reason"]
    expect(page.get_by_role("status")).to_have_text(reason)
    shows(page, "binding_failed", "At least 4.5 Gbit/s egress", "Findings", "Checklist")
    cloud.admin.update(
        "port", cloud.ports["one-too-many"], numa_affinity_policy="socket", trusted=False
    )
    for name, port in ("watch", "one-too-many"), ("elsewhere", "web-1"):
        fields = {"resource_type": "security_group", "target_id": cloud.ports[port]["id"]}
        cloud.admin.create("log", fields, name=name, event="DROP")
    floating = cloud.shop.create("floatingip", floating_network_id=cloud.networks["isp-a"]["id"])
    for port, *numbers in ("one-too-many", "80:81", 8080), ("web-1", 2222):
        routers.forward(cloud.shop, floating, cloud.ports[port], *numbers).ok()
    page.reload()
    shows(page, f"Forwarded ports TCP {floating['floating_ip_address']}:80-81 to port 8080 MAC")
    routers.delete_floating_ip(cloud.shop, floating)
    shows(page, "NUMA affinity socket", "Trusted No", "Logs watch what is dropped")
    expect(page.get_by_role("main")).not_to_contain_text("elsewhere")


def test_a_dead_host_has_two_commands(page, cloud):
    gone = Chassis(cloud.ovn, "gone").register()
    gone.unregister()
    try:
        gone.wait_until(alive=False)
        visit_as_admin(page, cloud, "findings?search=host-dead")
        shows(page, "Start it on gone.", "If that host is gone for good, delete the agent.")
        commands = ["systemctl restart ovn-controller", f"agent delete -- {gone.id}"]
        expect(page.get_by_role("main").get_by_role("code")).to_contain_text(commands)
        expect(page.get_by_role("button", name="Copy")).to_have_count(2)
    finally:
        cloud.admin.delete("agent", {"id": gone.id})


def test_a_backup_that_is_dead_is_marked(page, cloud):
    """Only in the answer: a real death would move the gateways that other tests look at."""

    def with_dead_hosts(route):
        route.fulfill(json=route.fetch().json() | {"dead_hosts": [*cloud.hosts]})

    page.route("**/kaon/topology*", with_dead_hosts)
    visit_as_admin(page, cloud, "topology")
    expect(row(page, "172.24.0.1")).to_contain_text(re.compile(r"Backup: host\d Dead"))
    page.unroute_all(behavior="wait")


def follow(page, name):
    page.get_by_role("main").get_by_role("link", name=name, exact=True).first.click()


def test_each_number_leads_to_its_objects(page, cloud):
    page.set_viewport_size({"width": 360, "height": 640})

    def shows_within_width(*texts):
        shows(page, *texts)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), texts

    visit_as_admin(page, cloud, "bandwidth")
    shows(page, "The tightest is br-physnet0 on host1, with 1 Gbit/s of egress left.")
    expect(page.get_by_role("row").filter(has_text="br-").first).to_contain_text("90%")
    follow(page, "2")
    shows_within_width("web-1 None shop 4.5 Gbit/s 1 Gbit/s", "web-2")

    span = {"network_type": "geneve", "minimum": 65_000, "maximum": 65_003, "name": "kept"}
    kept = cloud.admin.create("network_segment_range", span, project_id=cloud.shop.project_id)
    go(page, "Segments")
    shows(page, "of 65,532 used", "Not counted: 4 IDs reserved for projects, by kept.")
    cloud.admin.delete("network_segment_range", kept)
    follow(page, "gold")
    shows_within_width("200 web shop", "201 db shop")
    follow(page, "web")
    shows(page, "edge shop web, db")

    floating = routers.floating_ip(cloud.shop, cloud.networks["isp-a"], cloud.ports["web-1"])
    address = floating["floating_ip_address"]
    page.get_by_role("searchbox").fill(address)
    follow(page, "search everything")
    shows_within_width(f"web-1 Active {address} floating", "web host1 default")
    follow(page, "default")
    shows_within_width("Security group default", "direction egress")
    follow(page, "Its ports")
    shows(page, "Security group: default", "web-1")

    [holder] = cloud.admin.list("port", device_id=floating["id"])
    page.goto(f"{cloud.server.origin}/ui#/ports/{holder['id']}")
    shows(page, f"Active It holds the floating IP {address}, which leads to web-1.")
    routers.delete_floating_ip(cloud.shop, floating)
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("VLAN 201")
    shows(page, "db vlan 201 on physnet0", "gold")


def test_an_empty_cloud_says_what_to_do_and_a_failing_one_is_not_green(page):
    with Server("--auth", "none") as server, closing(Database(server.database)) as database:
        page.goto(f"{server.origin}/ui")
        commands = {}
        for view, *texts in [
            ("Search", "Type a part of a name"),
            ("Hosts", "No hosts yet", "kaon lab up"),
            ("Bandwidth", "No hosts yet", "kaon lab up"),
            ("Findings", "Nothing is wrong", "kaon lab up"),
            ("Segments", "No ID is in use yet"),
            ("Topology", "No networks yet"),
            ("Ports", "No ports yet"),
        ]:
            go(page, view)
            shows(page, *texts)
            commands[view] = "".join(page.locator("main code").all_inner_texts())
        assert commands["Ports"].startswith(commands["Topology"])
        environment = clean_environment() | server.openrc
        environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
        for view in "Segments", "Ports":
            subprocess.run(["sh", "-c", commands[view]], env=environment, check=True, timeout=300)
        shows(page, "1 port")

        site = Site(server.admin, database)
        host = site.host(kbps=0, name="host1")
        go(page, "Bandwidth")
        shows(page, "No host offers bandwidth")
        host.report(bandwidths="br0:1000:1000")
        port = site.port(site.policy(egress=100), host)
        database.write(lambda tx: status.record(tx, [port["id"]], {port["id"]: host.name}))
        banner = page.get_by_role("status")
        for offer, tone, text in [
            ({"bandwidths": "br0:1000:1000"}, "good", "900 kbit/s of egress left"),
            ({"bandwidths": "br0:much:"}, "warn", "The offer of 1 host has a problem"),
            ({}, "bad", "guarantees, but no offer"),
        ]:
            host.report(**offer)
            page.reload()
            expect(banner).to_contain_text(text)
            expect(banner).to_have_class(f"summary {tone}")
        host.report(alive=False)
        go(page, "Hosts")
        follow(page, "0 of 1 active, 1 unknown")
        follow(page, f"({port['id'][:8]})")
        shows(page, "Unknown host1 has stopped reporting.")


def test_a_member_sees_only_their_own_and_names_stay_text(page, cloud):
    member = cloud.server.user("member")
    user = {"user": {"name": MARKUP, "password": "secret"}}
    cloud.admin.request("PATCH", f"/identity/v3/users/{member.user_id}", user).ok()
    network = cloud.admin.network("10.5.0.0/24", name=MARKUP, project_id=member.project_id)
    cloud.admin.port(network, name=MARKUP, project_id=member.project_id)
    page.goto(f"{cloud.server.origin}/ui")
    page.get_by_label("User").fill(MARKUP)
    page.get_by_label("Password").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("main").get_by_role("alert")).not_to_be_empty()
    page.get_by_label("Password").fill("secret")
    page.keyboard.press("Enter")

    shows(page, MARKUP, "No gateways.")
    expect(page.get_by_role("banner")).to_contain_text(MARKUP)
    expect(row(page, "storage")).to_have_count(0)
    for view in "Hosts", "Bandwidth", "Segments", "Findings":
        expect(page.get_by_role("banner")).not_to_contain_text(view)
        page.goto(f"{cloud.server.origin}/ui#/{view.lower()}")
        shows(page, f"{view} This view is for admins")
    page.goto(f"{cloud.server.origin}/ui#/ports/{cloud.ports['web-1']['id']}")
    shows(page, "There is no such port")
    go(page, "Ports")
    shows(page, "1 port")
    page.get_by_role("link", name=MARKUP).first.click()
    shows(page, "Host Shown to admins", MARKUP)
    expect(page.locator("main img")).to_have_count(0)

    # Like an expiry, a new password ends the token.
    renewed = {"user": {"password": "another"}}
    cloud.admin.request("PATCH", f"/identity/v3/users/{member.user_id}", renewed).ok()
    hurry(page)
    shows(page, "Your session has ended.")
    sign_in(page, MARKUP, "another")
    shows(page, "Host Shown to admins")
    with page.expect_response(lambda response: response.request.method == "DELETE") as revoked:
        page.get_by_role("button", name="Sign out").click()
    assert revoked.value.status == 204
    page.reload()
    shows(page, "Sign in")


def test_ten_thousand_ports_by_keyboard_and_without_a_login(page):
    with Server("--auth", "none") as server:
        page.goto(f"{server.origin}/ui")
        go(page, "Ports")
        shows(page, "No ports yet")
        for n in range(4):
            network = server.admin.network(f"10.{n}.0.0/16", name=f"net-{n}")
            ports = [{"network_id": network["id"], "name": f"vm-{n}-x{i}"} for i in range(2500)]
            server.admin.create_many("port", ports)
        hurry(page)
        shows(page, "10,000 ports", "Page 1 of 200")
        assert page.locator("main *").count() < 1500

        tab_to(page, page.get_by_label("Grouping"))
        page.keyboard.press("ArrowDown")
        shows(page, "4 groups", "net-2 2,500")
        tab_to(page, page.get_by_role("link", name="net-2"))
        page.keyboard.press("Enter")
        shows(page, "2,500 ports", "Network: net-2")
        page.keyboard.press("/")
        page.keyboard.type("x2345")  # with a letter that no ID or MAC has
        expect(page.get_by_role("status")).to_have_text("1 port")
        expect(page.get_by_role("searchbox")).to_be_focused()
        tab_to(page, page.get_by_role("link", name="vm-2-x2345"))
        page.keyboard.press("Enter")
        shows(page, "It is not bound.")
        page.go_back()
        expect(page.get_by_role("searchbox")).to_have_value("x2345")
