"""Builds the demo, or what is missing of it."""

from collections.abc import Iterator
from pathlib import Path

from kaon.errors import KaonError
from kaon.host.daemons import wait_until
from kaon.lab import guest, lifecycle, upstream, vm
from kaon.lab.datapath import Datapath
from kaon.lab.demo import cloud as objects
from kaon.lab.demo.cloud import Builder
from kaon.lab.nodes import UPSTREAM_NAMES, Lab
from kaon.provision.runs import NodeOptions, Source
from kaon.remote.cloud import Cloud, Json

HOSTS = 2
STACK = "demo"
NETWORK_FILE = Path(__file__).with_name("network_data.yaml")
NODE_FILE = Path(__file__).with_name("baremetal_deployment.yaml")
TIMEOUT = 60


def build(
    lab: Lab, cloud: Cloud, datapath: Datapath | None = None, *, needs_metadata: bool = False
) -> Iterator[str]:
    """Says what each step has made, as it ends."""
    _refuse_real_fleet(cloud)
    first, second, *_ = hosts = lifecycle.up(lab, cloud, HOSTS, datapath=datapath)
    if needs_metadata or lifecycle.has_metadata(lab):
        lifecycle.serve_metadata(lab, cloud, hosts)
        yield "Metadata         each host answers its own guests"
    make = Builder.of(cloud)
    objects.segment_ranges(make)
    yield f"Segment ranges   project {objects.PROJECT} has Geneve IDs 5000-5009 and VLANs 500-509"

    outside = objects.uplinks(make)
    web, db = objects.routed_ports(make, outside)
    router = make.named("router", objects.ROUTER)
    answering = {path["network_id"] for path in router["gateway_paths"] if not path["reason"]}
    for name, subnet in zip(UPSTREAM_NAMES, outside, strict=False):
        if not (lab.node(name).exists() and subnet["network_id"] in answering):
            upstream.start(lab, cloud, name, [subnet], [])
    yield "Gateways         router demo-edge leaves by isp1 and by isp2, with ECMP, BFD and NAT"

    _boot(lab, cloud, web, first.name)
    _boot(lab, cloud, db, second.name)
    yield f"Port binding     guests on demo-web, at {objects.FLOATING_IP} too, and on demo-db"

    _boot(lab, cloud, objects.guaranteed_ports(make), first.name)
    yield f"Bandwidth        demo-video is guaranteed {objects.GUARANTEE_KBPS:,} kbit/s of physnet0"

    _provision(lab, cloud)
    yield "Bare metal       demo-node-0 and demo-node-1 have their ports, from TripleO's files"
    _wait_for_gateways(cloud, router)


def _refuse_real_fleet(cloud: Cloud) -> None:
    """TripleO's files fix that network's name, so the demo's file would rewrite another's."""
    for network in cloud.get("networks?name=ctlplane")["networks"]:
        subnets = cloud.get(f"subnets?network_id={network['id']}")["subnets"]
        if network["dns_domain"] != "ctlplane.example.org." or any(
            subnet["name"] != "ctlplane-subnet" for subnet in subnets
        ):
            raise KaonError(
                "This cloud has a network ctlplane of its own, which the demo would change. Run"
                " the demo beside a server with a new --state-dir."
            )


def _boot(lab: Lab, cloud: Cloud, port: Json, host: str) -> None:
    if not (port["status"] == "ACTIVE" and guest.matching(lab, port["id"])):
        vm.boot(lab, cloud, port, lab.host(host))


def _provision(lab: Lab, cloud: Cloud) -> None:
    """What `kaon provision networks` and `nodes` do. The inventory goes with the lab."""
    Source(NETWORK_FILE, lambda: cloud, None, "").networks().carry_out(concurrency=1)
    options = NodeOptions(STACK, lab.directory, "tripleo-admin", None, TIMEOUT, render=False)
    Source(NODE_FILE, lambda: cloud, None, "").nodes(options).carry_out(concurrency=1)


def _wait_for_gateways(cloud: Cloud, router: Json) -> None:
    def reasons() -> list[str]:
        paths = cloud.get(f"routers/{router['id']}")["router"]["gateway_paths"]
        return [path["reason"] for path in paths if path["reason"]]

    if not wait_until(lambda: not reasons(), TIMEOUT, interval=0.1):
        raise KaonError(f"A gateway of demo-edge is down after {TIMEOUT} s. {' '.join(reasons())}")
