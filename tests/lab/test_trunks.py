"""Tags are written and read here, since the machine's kernel may have no VLAN devices."""

import os
import select
import socket
import struct
from contextlib import contextmanager
from dataclasses import dataclass, replace

from tests.support import probe
from tests.support.trunks import add_subports, remove_subports, tagged
from tests.support.waiting import eventually

SOL_PACKET, PACKET_AUXDATA = 263, 8


@dataclass(frozen=True)
class Tagged(probe.Udp):
    """Sent under one tag, it must arrive under another. 0 is none."""

    sent: int = 0
    received: int = 0

    @contextmanager
    def attempt(self):
        token, tags = os.urandom(16), set()
        macs = bytes.fromhex((self.target.mac + self.source.mac).replace(":", ""))
        tag = struct.pack("!HH", 0x8100, self.sent) if self.sent else b""
        with self.source.wire() as out, self.target.wire() as into:
            into.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)  # the kernel takes the tag off
            out.send(macs + tag + self.payload(token))

            def arrived():
                for _ in range(1000):
                    if not select.select([into], [], [], 0)[0]:
                        break
                    frame, [(_, _, about)], *_ = into.recvmsg(65536, socket.CMSG_SPACE(20))
                    if token in frame:
                        tags.add(struct.unpack_from("16xH", about)[0] & 0xFFF)
                return self.received in tags

            yield arrived


def test_each_tag_leads_to_its_subports_network(lab):
    admin = lab.admin
    native, blue, red = (admin.network(f"10.0.{n}.0/24") for n in range(3))
    parent, in_blue, in_red = (admin.port(network) for network in (native, blue, red))
    trunk = admin.create("trunk", port_id=parent["id"], sub_ports=[tagged(in_blue, 10)])
    with probe.booting(lab) as boot:
        guest = boot("guest", parent, "host1")
        add_subports(admin, trunk, tagged(in_red, 20)).ok()
        blue_peer = boot("blue", admin.port(blue), "host2")
        red_peer = boot("red", admin.port(red), "host1")
        as_blue, as_red = (
            guest.posing_as(port["fixed_ips"][0]["ip_address"], mac=port["mac_address"])
            for port in (in_blue, in_red)
        )
        eventually(lambda: admin.show("trunk", trunk)["status"] == "ACTIVE", what="the trunk")
        out_blue, out_red = (
            Tagged(as_blue, blue_peer, 4, sent=10),
            Tagged(as_red, red_peer, 4, sent=20),
        )
        in_from_red = Tagged(red_peer, as_red, 4, received=20)
        probe.expect(
            lab,
            [out_blue, out_red, Tagged(blue_peer, as_blue, 4, received=10), in_from_red],
            dropped=[
                *(replace(out_blue, sent=wrong) for wrong in (0, 20, 30)),
                replace(out_blue, source=as_blue.posing_as("10.0.1.200")),
                replace(in_from_red, received=0),
            ],
        )

        remove_subports(admin, trunk, in_red).ok()
        probe.expect(lab, [out_blue], dropped=[out_red, in_from_red])
        assert admin.show("port", in_red)["status"] == "DOWN"
