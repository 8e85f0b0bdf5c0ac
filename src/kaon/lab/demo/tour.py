"""What the demo suggests. The text can be pasted into a shell as it is."""

import shlex
from ipaddress import ip_address

from kaon.lab import metadata
from kaon.lab.demo.building import NODE_FILE, STACK
from kaon.lab.demo.cloud import FLOATING_IP
from kaon.lab.nodes import Lab
from kaon.remote.cloud import Cloud

_TEXT = """\
# First, in this shell:
export KAON_STATE_DIR={state_dir}
. "$KAON_STATE_DIR/openrc"

# Watch it all at {origin}/ui, as admin, with the password in $OS_PASSWORD.

# Why can two ports talk, or not?
kaon trace demo-web demo-db --tcp 5432
kaon trace demo-web demo-db --tcp 22
kaon trace 203.0.113.1 {floating_ip} --tcp 80

# Segment ranges: which VLANs has the project taken?
openstack network segment range show demo-vlans -c used -c available

# Guaranteed bandwidth: bind another such port where there is most room.
kaon schedule demo-spare

# Port binding: make a mistake, and ask what mends it.
openstack port set --host nowhere demo-spare
kaon doctor demo-spare

# Gateways: cut an uplink, and the other takes over.
kaon lab cut isp1 && sleep 5
kaon lab exec demo-db -- ping -c 1 -w 10 203.0.113.1
kaon doctor
kaon lab repair isp1

# Bare metal: the nodes' ports match their file. Copy it, add a node, and plan again.
kaon provision nodes --stack {stack} --plan {node_file}
"""
_METADATA = """
# Metadata: what a guest is told of itself.
kaon lab exec demo-db -- busybox wget -qO- http://{address}/openstack/latest/meta_data.json
"""
# The machine may itself be a cloud's guest, and a mistyped command would ask that cloud.
_NO_METADATA = """
# Metadata: to try it here, give the server [kaon] metadata_address = 192.0.2.254.
"""


def text(lab: Lab, cloud: Cloud) -> str:
    return _TEXT.format(
        state_dir=shlex.quote(str(lab.state.path)),
        origin=cloud.url.removesuffix("/v2.0"),
        floating_ip=FLOATING_IP,
        stack=STACK,
        node_file=shlex.quote(str(NODE_FILE)),
    ) + _on_metadata(lab)


def _on_metadata(lab: Lab) -> str:
    if not (addresses := metadata.addresses(lab)):
        return ""
    is_well_known = ip_address(addresses[0]).is_link_local
    return _NO_METADATA if is_well_known else _METADATA.format(address=addresses[0])
