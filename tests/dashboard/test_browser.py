"""The views in Chromium."""

from playwright.sync_api import expect

from tests.dashboard.browsing import go, hurry, row, shows, sign_in, tab_to, visit_as_admin
from tests.support import routers
from tests.support.server import Server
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
    eventually(lambda: page.evaluate(HAS_RED) == is_red, what=f"red to be {is_red}")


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
    drawing.click(position={"x": 0.875 * before["width"], "y": 95})  # the first of the last column
    shows(page, "Network: db", "db-1")


def test_an_admin_sees_each_subject_even_on_a_narrow_screen(page, cloud):
    page.set_viewport_size({"width": 360, "height": 640})
    visit_as_admin(page, cloud, "hosts")
    for view, *texts in [
        ("Hosts", "2 hosts alive.", "physnet0, physnet1", "1 failed to bind"),
        ("Bandwidth", "9 Gbit/s of 11 Gbit/s egress", "9 Gbit/s of 10 Gbit/s 90%", "Not offered"),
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
        for view, *texts in [
            ("Topology", "No networks yet", "openstack network create"),
            ("Hosts", "No hosts yet", "kaon lab up"),
            ("Bandwidth", "No host offers bandwidth"),
            ("Findings", "Nothing is wrong"),
            ("Ports", "No ports yet"),
        ]:
            go(page, view)
            shows(page, *texts)
        for n in range(4):
            network = server.admin.network(f"10.{n}.0.0/16", name=f"net-{n}")
            ports = [{"network_id": network["id"], "name": f"vm-{n}-{i}"} for i in range(2500)]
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
        page.keyboard.type("-2345")
        expect(page.get_by_role("status")).to_have_text("1 port")
        expect(page.get_by_role("searchbox")).to_be_focused()
        tab_to(page, page.get_by_role("link", name="vm-2-2345"))
        page.keyboard.press("Enter")
        shows(page, "It is not bound.")
        page.go_back()
        expect(page.get_by_role("searchbox")).to_have_value("-2345")
