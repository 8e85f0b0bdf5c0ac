"""The commands of docs/bandwidth.md, run as they stand."""

import re
from pathlib import Path

from tests.bandwidth.helpers import EGRESS, provider_id
from tests.identity.test_openstack_client import openstack
from tests.support.ovn import Chassis

PAGE = Path(__file__).parents[2] / "docs/bandwidth.md"


def run(server, lines):
    return "\n".join(openstack(server, *(line.removeprefix("openstack ") for line in lines)))


def test_the_example_and_the_debugging_commands(ovn):
    text = PAGE.read_text().replace("\\\n", "")
    example, *debugging = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    [offer] = re.findall(r"(?m)^resource_provider_bandwidths=.*", text)
    chassis = Chassis(ovn, "host1", cms_options=offer).register()

    *setup, last = example.splitlines()
    run(ovn.server, setup)
    assert ovn.server.kaon(*last.split()[1:]).stdout == "host1\n"

    [port] = ovn.admin.list("port", name="port-normal-qos")
    nic = provider_id("host1", "br-physnet0")
    ids = {"AGENT-ID": chassis.id, "RP-UUID": nic, "CONSUMER-ID": port["id"]}
    commands = re.sub("|".join(ids), lambda name: ids[name[0]], "".join(debugging))
    output = run(ovn.server, commands.splitlines())
    for pattern in [
        r"resources_synced +\| True",
        rf"{nic} \| host1:OVN Controller agent:br-physnet0",
        r"resource_request +\| .*CUSTOM_PHYSNET_PHYSNET0",
        rf"binding_profile +\| allocation.*{nic}",
        rf"allocations +\| .*{port['id']}.*'{EGRESS}': 1000000",
    ]:
        assert re.search(pattern, output), output
