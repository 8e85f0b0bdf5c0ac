"""The ranges in the config file, across starts."""

from contextlib import ExitStack
from functools import partial

from tests.api.helpers import ids, race, segment_of
from tests.support.server import Server

RANGE = "network_segment_range"


def config(geneve, vlan):
    return f"[ml2_type_geneve]\nvni_ranges={geneve}\n[ml2_type_vlan]\nnetwork_vlan_ranges={vlan}\n"


def defaults(server):
    found = server.admin.list(RANGE, default=True)
    return {(r["physical_network"], r["minimum"], r["maximum"]): r["id"] for r in found}


def restart(server, text):
    server.stop()
    server.config_file.write_text(text)
    server.start()


def test_ranges_keep_their_uuids_and_shrinking_strands_no_network(new_database):
    with Server(database=new_database(), config=config("1:9", "a:10:19,b:10:19")) as server:
        before = defaults(server)
        assert before.keys() == {("", 1, 9), ("a", 10, 19), ("b", 10, 19)}
        kept, outside = (server.admin.network("10.0.0.0/24") for _ in range(2))

        restart(server, config("1:1", "a:10:19"))
        admin = server.admin
        assert defaults(server) == {
            ("", 1, 1): before["", 1, 9],
            ("a", 10, 19): before["a", 10, 19],
        }
        assert admin.show("network", outside) == outside
        admin.delete("port", admin.port(outside))
        admin.delete("network", outside)
        assert admin.post("network").refusal == (503, "NoNetworkAvailable")
        admin.delete("network", kept)
        assert segment_of(admin.create("network")) == ("geneve", None, 1)


def test_a_physnet_without_a_range_gives_its_vlans_last():
    text = config("", "a,b:10:10") + "[ml2]\ntenant_network_types = flat,vlan,geneve"
    with Server(config=text) as server:
        admin = server.admin
        assert defaults(server).keys() == {("a", 1, 4094), ("b", 10, 10)}
        admin.create(RANGE, network_type="vlan", physical_network="a", minimum=20, maximum=20)
        taken = [segment_of(admin.create("network"))[1:] for _ in range(3)]
        assert taken == [("a", 20), ("b", 10), ("a", 1)]


def test_with_the_api_off_the_config_file_alone_applies():
    with Server(config=config("5:9", "")) as server:
        server.admin.create(RANGE, network_type="geneve", minimum=5, maximum=6, project_id="other")
        server.admin.create(RANGE, network_type="gre", minimum=1, maximum=9, shared=False)

        restart(server, config("5:9", "") + "[kaon]\nsegment_range_api = false")
        admin = server.admin
        assert segment_of(admin.create("network")) == ("geneve", None, 5)
        assert admin.request("GET", "/v2.0/network_segment_ranges").status == 404
        assert not [e for e in admin.list("extension") if "segment-range" in e["alias"]]


def test_servers_that_start_together_share_one_set_of_ranges_and_ids(postgres):
    database = postgres.new_database()
    servers = [Server(database=database, config=config("1:8", "a:10:19")) for _ in range(2)]
    with ExitStack() as stack:
        race([partial(stack.enter_context, server) for server in servers])
        one, other = (ids(server.admin.list(RANGE)) for server in servers)
        assert (len(one), one) == (2, other)
        assert len(servers[0].admin.list("default_security_group_rule")) == 4
        networks = race([partial(server.admin.create, "network") for server in servers * 4])
        assert sorted(segment_of(network)[2] for network in networks) == list(range(1, 9))
