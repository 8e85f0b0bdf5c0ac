"""A stand-in for Neutron's API, which serves what a Kaon once answered, with Neutron's habits."""

import json
import threading
from bisect import bisect_right
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from operator import itemgetter
from urllib.parse import parse_qs, urlencode, urlsplit

from kaon.adoption import kinds
from tests.support.ovn import Ovn
from tests.support.server import clean_environment

HOST = "binding:host_id"
_KAONS_OWN = {
    *("binding:failure_reason", "extra_dhcp_opts_ignored", "gateway_paths", "status_reason"),
    *("available_count", "available_ranges", "resources_problems", "resources_synced"),
    *("distributed", "centralized_reason"),
}
_CONTROLS = {"fields", "limit", "marker"}


def answers_of(admin, with_bindings=True):
    """By path, as Neutron would give them."""

    def get(path):
        return admin.request("GET", f"/v2.0{path}").ok()

    answers = {kind.path: get(kind.path) for kind in kinds.KINDS if kind is not kinds.FORWARDING}
    for [listed] in map(dict.values, answers.values()):
        listed[:] = [{k: v for k, v in item.items() if k not in _KAONS_OWN} for item in listed]
    forwarders = [
        each for each in answers["/floatingips"]["floatingips"] if each["port_forwardings"]
    ]
    paths = [kinds.FORWARDING.path.format(id=each["id"]) for each in forwarders]
    paths += ["/quotas", "/quotas/tenant", f"/quotas/{admin.project_id}/default"]
    answers |= {path: get(path) for path in paths}
    for segment in answers["/segments"]["segments"]:
        segment["description"] = segment["description"] or None
    for port in answers["/ports"]["ports"]:
        if with_bindings and port["device_owner"].startswith("compute:"):
            answers[path] = get(path := f"/ports/{port['id']}/bindings")
    return answers


class _Exchange(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.server.answer(url.path.removeprefix("/v2.0"), parse_qs(url.query))
        content = json.dumps(body).encode()
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    """A context manager. It takes GETs alone, and calls `on_request` with each path and query."""

    def __init__(self, answers, page_limit):
        super().__init__(("127.0.0.1", 0), _Exchange)
        self.answers, self.page_limit = answers, page_limit
        self.on_request = lambda path, query: None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Tests break requests off on purpose."""

    def __getitem__(self, path):
        [listed] = self.answers[path].values()
        return listed

    @property
    def environment(self):
        origin = f"http://127.0.0.1:{self.server_port}"
        return clean_environment() | {"OS_AUTH_TYPE": "none", "OS_ENDPOINT": origin}

    def answer(self, path, query):
        self.on_request(path, query)
        if "limit" not in query or path not in self.answers:
            return self.answers.get(path)
        [(key, found)] = self.answers[path].items()
        found.sort(key=itemgetter("id"))
        for marker in query.get("marker", ()):
            place = bisect_right(found, marker, key=itemgetter("id"))
            if not place or found[place - 1]["id"] != marker:
                return None
            found = found[place:]
        for name in query.keys() - _CONTROLS:
            found = [item for item in found if self._values(item, name) & set(query[name])]
        page = found[: min(int(query["limit"][0]), self.page_limit)]
        links = []
        if len(page) < len(found):
            onward = urlencode(query | {"marker": page[-1]["id"]}, doseq=True)
            links.append({"rel": "next", "href": f"http://behind-a-proxy.invalid{path}?{onward}"})
        if fields := query.get("fields"):
            page = [{name: item[name] for name in fields if name in item} for item in page]
        return {key: page, f"{key}_links": links}

    def _values(self, item, name):
        """A port is found on the host of any of its bindings."""
        bound = self.answers.get(f"/ports/{item['id']}/bindings") if name == HOST else None
        return (
            {item[name], *(each["host"] for each in bound["bindings"])} if bound else {item[name]}
        )


def write_rows(own_ovn, answers, gateway_hosts):
    """The least of Neutron's rows that an import needs. `gateway_hosts` go by the port's ID."""
    ovn, north = Ovn(None, own_ovn.directory), ["pg-add", "neutron_pg_drop"]
    for network in answers["/networks"]["networks"]:
        north += ["--", "ls-add", f"neutron-{network['id']}"]
    for router in answers["/routers"]["routers"]:
        north += ["--", "lr-add", f"neutron-{router['id']}"]
    for n, port in enumerate(answers["/ports"]["ports"]):
        if port["device_owner"].startswith("network:router_"):
            name, router = f"lrp-{port['id']}", f"neutron-{port['device_id']}"
            north += ["--", "lrp-add", router, name, port["mac_address"], f"10.{n % 256}.0.1/24"]
        for rank, host in enumerate(hosts := gateway_hosts.get(port["id"], ())):
            north += ["--", f"--id=@h{n}r{rank}", "create", "HA_Chassis", f"chassis_name={host}"]
            north += [f"priority={9 - rank}"]
        if hosts:
            members = ",".join(f"@h{n}r{rank}" for rank in range(len(hosts)))
            north += ["--", f"--id=@g{n}", "create", "HA_Chassis_Group", f"name=group{n}"]
            north += [f"ha_chassis={members}"]
            north += ["--", "set", "Logical_Router_Port", name, f"ha_chassis_group=@g{n}"]
    ovn.nbctl(*north)
    chassis = (a for a in answers["/agents"]["agents"] if a["binary"] == "ovn-controller")
    for n, agent in enumerate(chassis):
        mappings = json.dumps(agent["configurations"]["bridge-mappings"])
        options = ["other_config:ovn-cms-options=enable-chassis-as-gw"]
        ovn.sbctl(
            *["chassis-add", agent["id"], "geneve", f"2001:db8::{n + 1}"],
            *["--", "set", "Chassis", agent["id"], f"hostname={agent['host']}"],
            f"other_config:ovn-bridge-mappings={mappings}",
            *options[: "Gateway" in agent["agent_type"]],
        )
