"""What `kaon adopt --undo` says. tests/ovn/test_takeover.py has what it does to OVN."""

from tests.adoption.conftest import CONFIG, PLACEMENT
from tests.support.client import Client
from tests.support.server import Server


def test_it_lists_what_was_changed_under_kaon_and_asks_first(adopter, source, new_database):
    assert "There is no database" in adopter.run("--undo", status=1)[1]
    url = new_database()
    adopter.run(*(["--database", url] if url else []))
    port = next(port for port in source["/ports"] if port["dns_name"] == "web")
    [policy], [trunk] = source["/qos/policies"], source["/trunks"]
    rule = next(rule for rule in policy["rules"] if rule["type"] == "dscp_marking")

    server = Server(database=url, config=CONFIG + PLACEMENT, state_dir=adopter.state_dir)
    server.start()
    try:
        admin = Client(server.origin)
        new = admin.create("address_scope", name="two\nlines", ip_version=4, project_id="a")
        admin.request("DELETE", f"/v2.0/ports/{port['id']}/tags").ok()
        admin.update("port", port, security_groups=[])
        rules = f"/v2.0/qos/policies/{policy['id']}/dscp_marking_rules"
        admin.request("DELETE", f"{rules}/{rule['id']}").ok()
        admin.request("PUT", "/v2.0/quotas/a", {"quota": {"port": 5}}).ok()
        admin.delete("floatingip", gone := source["/floatingips"][0])
        admin.update("trunk", trunk, name=trunk["name"])
    finally:
        server.stop()

    _, asked = adopter.run("--undo", status=1, answer="n\n")
    assert f"  created address scope {new['id']} (two\\nlines)\n" in asked
    changes = adopter.report("--undo", "-y")["changes"]
    assert {(c["action"], c["kind"], c["id"], *c["fields"]) for c in changes} == {
        ("created", "address scope", new["id"]),
        ("created", "quota", "a"),
        ("changed", "port", port["id"], "security_groups", "tags"),
        ("changed", "QoS policy", policy["id"], "rules"),
        ("deleted", "floating IP", gone["id"]),
        *(("deleted", "port", p["id"]) for p in source["/ports"] if p["device_id"] == gone["id"]),
    }
    assert "already has its rows back" in adopter.run("--undo", "-y", status=1)[1]
