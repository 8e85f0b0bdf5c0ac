"""Shorthand for the routes that feed the page."""

from urllib.parse import urlencode


def ask(client, route, query=None, /, **more):
    return client.request("GET", f"/v2.0/kaon/{route}?{urlencode((query or {}) | more)}")


def found(client, text, **more):
    """The IDs that a search finds, by kind."""
    kinds = ask(client, "search", search=text, **more).ok()["found"]
    return {
        kind: [each["id"] for each in of_kind.get("ports") or of_kind["objects"]]
        for kind, of_kind in kinds.items()
    }


def state_of(client, port):
    [row] = ask(client, "port-search", id=port["id"]).ok()["ports"]
    return row["state"]
