"""A host's token speaks for that host, and for nothing else."""

import configparser
import json
import stat

import pytest
from typer.testing import CliRunner

from kaon.cli.main import app
from kaon.errors import KaonError
from tests.agents.helpers import TOKENS, issue
from tests.bandwidth.helpers import unique
from tests.support.client import Client


@pytest.fixture
def command(server):
    def run(*arguments):
        arguments = ["agent", "token", *map(str, arguments), "--state-dir", str(server.state_dir)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).output

    return run


def test_a_token_opens_only_its_own_hosts_routes(reporter):
    own, other = reporter("ovs", {}), reporter("ovs", {})
    assert own.send().status == 202
    own.wait_until(alive=True)

    report = {"report": {"started_at": own.started_at}}
    assert own.client.request("PUT", f"{other.path}/agents/ovs", report).status == 403
    assert own.client.request("POST", f"{other.path}/certificates", {}).status == 403
    for path in "devices", "southbound":
        assert own.client.request("GET", f"{own.path}/{path}").status == 200
        assert own.client.request("GET", f"{other.path}/{path}").status == 403
    assert other.agent is None


def test_a_host_cannot_rewrite_anothers_providers(reporter):
    other = reporter("ovs", {"p": ["br0"]}, bandwidths="br0:9:9").synced()
    for offer in (
        {"default_hypervisor": other.host},
        {"hypervisors": f"br0:{other.host}.example.test"},
        {"packet_processing_without_direction": f"{other.host}:5"},
    ):
        assert reporter("ovs", {"p": ["br0"]}, bandwidths="br0:1:1", **offer).send().status == 403
    own = reporter("ovs", {"p": ["br0"]}, bandwidths="br0:1:1")
    own.offer["default_hypervisor"] = f"{own.host}.example.test"
    own.synced()


@pytest.mark.parametrize("text", ["\0", "\ud800"])
def test_a_report_that_is_accepted_can_be_stored(reporter, text):
    """It shares its transaction with other hosts' reports, after the reply."""
    lapse = {"kind": text, "device": text, "reason": text}
    maps = [{name: {text: text}} for name in ("configurations", "slots")]
    for fields in *maps, {"enforcement": {"lapses": [lapse]}}:
        host = reporter("sriov", {})
        if (status := host.send(**fields).status) != 400:
            assert status == 202
            host.wait_until(alive=True)


@pytest.mark.parametrize(
    "path",
    [
        *(f"/v2.0/{name}" for name in ("networks", "ports", "agents", "extensions", "quotas")),
        *(TOKENS, "/placement/resource_providers", "/identity/v3/users"),
    ],
)
def test_a_token_reads_nothing_of_the_cloud(reporter, path):
    assert reporter("ovs", {}).client.request("GET", path).status == 403


def test_a_user_cannot_speak_for_a_host_or_handle_tokens(admin, member, reporter):
    host = reporter("ovs", {})
    report = {"report": {"started_at": host.started_at}}
    assert admin.request("PUT", f"{host.path}/agents/ovs", report).status == 403
    for client in member, host.client:
        assert client.request("POST", TOKENS, {"host_token": {"host": "x"}}).status == 403
        assert client.request("DELETE", f"{TOKENS}/{host.token['id']}").status in (403, 404)
    assert member.request("GET", TOKENS).body.get("host_tokens", []) == []


def test_a_revoked_token_ends_at_once_and_the_hosts_other_goes_on(admin, reporter):
    old = reporter("ovs", {}).beat()
    new = reporter("ovs", {}, old.host)
    admin.request("DELETE", f"{TOKENS}/{old.token['id']}").ok()

    assert old.send().status == 401
    new.beat()
    listed = admin.request("GET", f"{TOKENS}?host={old.host}").ok()["host_tokens"]
    assert listed == [{key: new.token[key] for key in ("id", "host", "created_at")}]


@pytest.mark.parametrize("host", ["", "a,b", "a b", "a/b", "x" * 256, 7, None])
def test_a_token_needs_a_host_that_could_use_it(admin, host):
    assert admin.request("POST", TOKENS, {"host_token": {"host": host}}).status == 400


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"started_at": "today"}, "started_at"),
        ({"mappings": {"physnet0": "br0"}}, "mappings"),
        ({"devices": [7]}, "devices"),
        ({"enforcement": {"lapses": [{"kind": "a", "reason": "b"}]}}, "`device`"),
        ({"configurations": {"text": "x" * 9000}}, "configurations"),
        ({"resource_options": {"resource_provider_bandwidths": "br0:fast"}}, "br0:fast"),
    ],
)
def test_a_malformed_report_is_refused_by_name(reporter, fields, named):
    reply = reporter("ovs", {}).send(**fields)
    assert reply.status == 400
    assert named in reply.message


def test_the_command_issues_a_file_lists_and_revokes(server, command, tmp_path):
    host, path = unique("host"), tmp_path / "host.ini"
    command("issue", host, "-o", path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    file = configparser.ConfigParser()
    file.read(path)
    assert (file["DEFAULT"]["host"], file["kaon"]["url"]) == (host, server.origin)
    client, devices = (
        Client(server.origin, file["kaon"]["token"]),
        f"/v2.0/kaon/hosts/{host}/devices",
    )
    assert client.request("GET", devices).status == 200

    assert "url = https://kaon.test\n" in command("issue", host, "--url", "https://kaon.test/v2.0/")
    third = issue(server.admin, host)
    assert third["id"] in command("list", host)
    command("revoke", third["id"])
    assert len(json.loads(command("list", host, "--json"))) == 2
    command("revoke", host)
    assert client.request("GET", devices).status == 401
    with pytest.raises(KaonError, match="No token has"):
        command("revoke", host)


def test_only_a_token_file_is_replaced(command, tmp_path):
    host, path = unique("host"), tmp_path / "mine.ini"
    path.write_text("[ovs]\n")
    with pytest.raises(KaonError, match="is not a token file"):
        command("issue", host, "-o", path)
    assert path.read_text() == "[ovs]\n"
    assert json.loads(command("list", host, "--json")) == []

    path.unlink()
    command("issue", host, "-o", path)
    first = path.read_text()
    command("issue", host, "-o", path)
    assert path.read_text() != first


def test_a_file_that_cannot_be_written_leaves_no_token(command, tmp_path):
    host = unique("host")
    with pytest.raises(KaonError, match="Cannot write"):
        command("issue", host, "-o", tmp_path / "missing/host.ini")
    assert json.loads(command("list", host, "--json")) == []
