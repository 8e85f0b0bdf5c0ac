from tests.identity.test_openstack_client import openstack
from tests.placement.helpers import custom, new_id


def test_the_openstack_client_manages_providers_and_allocations(server, placement):
    root, nic, consumer, zone, project = (new_id() for _ in range(5))
    trait, unit = custom(), custom()
    output = openstack(
        server,
        f"resource class create {unit}",
        f"trait create {trait}",
        f"resource provider create {root} --uuid {root}",
        f"resource provider create {nic} --uuid {nic} --parent-provider {root}",
        f"resource provider inventory set {nic} --resource {unit}=9 --resource {unit}:reserved=1",
        f"resource provider trait set {nic} --trait {trait}",
        f"resource provider aggregate set {root} --aggregate {zone} --generation 0",
        f"resource provider allocation set {consumer} --allocation rp={nic},{unit}=3"
        f" --project-id {project} --user-id u --consumer-type PORT",
        f"allocation candidate list --resource {unit}=5 --required {trait} --member-of {zone}"
        " -f value -c 'inventory used/capacity'",
        f"resource provider usage show {nic} -f value",
        f"resource provider list --in-tree {root} -f value -c name -c root_provider_uuid",
        f"resource provider allocation delete {consumer}",
        f"resource provider delete {nic}",
    )
    assert {f"{unit}=3/8", f"{unit} 3", f"{nic} {root}"} <= set(output)
    assert placement.listed(in_tree=root) == [root]
