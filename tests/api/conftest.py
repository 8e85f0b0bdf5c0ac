import pytest

from tests.support.server import Server

CONFIG = """
[DEFAULT]
base_mac = 02:aa:bb:cc:00:00
dns_domain = cloud.example
global_physnet_mtu = 9000
max_allowed_address_pair = 1
[ml2]
type_drivers = geneve,vxlan,vlan,flat
project_network_types = vxlan,geneve
path_mtu = 1600
physical_network_mtus = small:1400
[ml2_type_flat]
flat_networks = big
[ml2_type_vlan]
network_vlan_ranges = big:100:199,small
[ml2_type_vxlan]
vni_ranges = 1:1000
[ovn]
ovs_create_tap = false
vhost_sock_dir = /var/lib/vhost_sockets
[quotas]
default_quota = 40
quota_subnet = 1
[kaon]
shared_range_fallback = false
"""


@pytest.fixture(scope="session")
def configured(new_database):
    """A second shared server, on which little is left at its default."""
    with Server("--workers", "2", database=new_database(), config=CONFIG) as server:
        yield server
