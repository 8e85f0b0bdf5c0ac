import json

from tests.identity.test_openstack_client import openstack
from tests.support.routers import external, public_addresses
from tests.support.server import Server


def test_the_openstack_client_manages_several_gateways():
    with Server() as server:
        for number in 1, 2:
            external(server.admin, f"172.24.{number}.0/24", name=f"isp{number}")
        server.admin.network("10.0.0.0/24", subnet={"name": "inside"})
        quiet = "-f value -c id"
        printed = openstack(
            server,
            "router create r --external-gateway isp1 --external-gateway isp2"
            f" --enable-default-route-ecmp --enable-default-route-bfd {quiet}",
            "router add subnet r inside",
            f"router add route r --route destination=10.9.0.0/16,gateway=10.0.0.9 {quiet}",
            f"router add gateway r isp1 --fixed-ip ip-address=172.24.1.9 {quiet}",
            f"router remove gateway r isp1 --fixed-ip ip-address=172.24.1.2 {quiet}",
            "router show r -f json --noindent",
            "router unset r --external-gateway",
        )
        shown = json.loads(printed[-1])
        assert public_addresses(shown) == ["172.24.2.2", "172.24.1.9"]
        assert shown["routes"] == [{"destination": "10.9.0.0/16", "nexthop": "10.0.0.9"}]
        router = server.admin.show("router", shown)
        assert router["enable_default_route_ecmp"]
        assert router["enable_default_route_bfd"]
        assert public_addresses(router) == ["172.24.1.9"]
