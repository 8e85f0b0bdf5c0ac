import shlex
from contextlib import closing, contextmanager
from urllib.parse import urlencode

from sqlalchemy import text

from kaon.store.database import Database
from tests.bandwidth.helpers import Site


class Doctor:
    def __init__(self, admin):
        self.admin = admin

    def report(self, port=None):
        query = f"?port_id={port['id']}" if port else ""
        return self.admin.request("GET", f"/v2.0/kaon/findings{query}").ok()

    def findings(self, port=None):
        return self.report(port)["findings"]

    def checks(self, port=None):
        return sorted(finding["check"] for finding in self.findings(port))

    def only(self, check, port=None):
        findings = self.findings(port)
        assert [finding["check"] for finding in findings] == [check], findings
        return findings[0]

    def repair(self, finding):
        return self.admin.request("POST", "/v2.0/kaon/repairs", {"repair": finding["repair"]})

    def heal(self, check):
        self.repair(finding := self.only(check)).ok()
        assert self.findings() == []
        return finding

    def ask_trace(self, source, destination, **protocol):
        ends = [end if isinstance(end, str) else end["id"] for end in (source, destination)]
        query = urlencode({"source": ends[0], "destination": ends[1], **protocol})
        return self.admin.request("GET", f"/v2.0/kaon/trace?{query}")

    def trace(self, *ends, **protocol):
        """With its steps as one `text`."""
        found = self.ask_trace(*ends, **protocol).ok()["trace"]
        return found | {"text": "\n".join(step["text"] for step in found["steps"])}


def wind_clocks(server, *statements):
    """In place of waiting."""
    with closing(Database(server.database)) as database:
        database.write(lambda tx: [tx.run(text(statement)) for statement in statements])


def words(finding):
    return shlex.split(finding["command"])


@contextmanager
def site_on(server):
    """Leaves the server with no port, network, agent, allocation or provider."""
    admin = server.admin
    with closing(Database(server.database)) as database:
        with closing(Site(admin, database)) as site:
            yield site
            port_ids = [port["id"] for port in admin.list("port")]
            admin.request("POST", "/v2.0/kaon/delete-ports", {"ports": port_ids}).ok()
            for network in admin.list("network"):
                admin.delete("network", network)
            for provider_id in site.placement.listed():
                for consumer in site.placement.show(provider_id, "allocations")["allocations"]:
                    site.placement.call("DELETE", f"/allocations/{consumer}").ok()
        for agent in admin.list("agent"):
            admin.delete("agent", agent)
        left = site.placement.get("/resource_providers")["resource_providers"]
        for provider in sorted(left, key=lambda provider: -len(provider["name"])):
            site.placement.call("DELETE", f"/resource_providers/{provider['uuid']}").ok()
