"""SR-IOV cards for a machine that has none: a sysfs tree, and the kernel's end of netlink.

`python -m tests.agents.cards FOLDER ARGUMENTS...` is `kaon ARGUMENTS...` with each netlink request
answered from FOLDER. Messages are read and written by the layouts in the kernel's if_link.h, and
not by the library that the agent uses.
"""

import errno
import json
import shutil
import socket
import struct
import sys
from collections import defaultdict, deque
from pathlib import Path

NLMSG_NOOP, NLMSG_ERROR, RTM_NEWLINK, RTM_GETLINK, RTM_SETLINK = 1, 2, 16, 18, 19
REQUEST, ACK = 1, 4
IFLA_VFINFO_LIST, IFLA_EXT_MASK, IFLA_VF_INFO, RTEXT_FILTER_VF = 22, 29, 1, 1
HEADER, LINK, ATTRIBUTE = struct.Struct("IHHII"), struct.Struct("BxHiII"), struct.Struct("HH")
# Each IFLA_VF_* begins with the function's number.
SETTINGS = {
    1: ("mac", struct.Struct("I6B26x")),
    2: ("vlan", struct.Struct("III")),  # the tag and its priority
    4: ("spoofchk", struct.Struct("II")),
    5: ("state", struct.Struct("II")),
    6: ("rate", struct.Struct("III")),  # the least and the most, in Mbit/s
}
FRESH = {"mac": [0] * 6, "vlan": [0, 0], "spoofchk": [1], "state": [0], "rate": [0, 0]}
FUNCTIONS = 4


class Cards:
    """Card N is `ensN`, and its function M has the address 0000:0N:10.M."""

    def __init__(self, folder):
        self.folder = folder
        self.sysfs = folder / "sys"
        self.launcher = [sys.executable, "-m", __name__, folder]
        self._log = folder / "writes"
        self._log.touch()

    def add(self, number, lacks=()):
        """`lacks` names the settings that its driver refuses; `min` is the least rate."""
        card = self.sysfs / f"devices/0000:0{number}:00.0"
        (card / "net" / f"ens{number}").mkdir(parents=True)
        for function in range(FUNCTIONS):
            address = f"0000:0{number}:10.{function}"
            (self.sysfs / "devices" / address / "net/vf").mkdir(parents=True)
            (self.sysfs / "devices" / address / "enable").write_text("1\n")
            (card / f"virtfn{function}").symlink_to(f"../{address}")
        (card / f"net/ens{number}/device").symlink_to(card)
        (card / f"net/ens{number}/ifindex").write_text(f"{9000 + number}\n")
        (self.folder / f"{9000 + number}.lacks").write_text(" ".join(lacks))
        (self.sysfs / "class/net").mkdir(parents=True, exist_ok=True)
        (self.sysfs / f"class/net/ens{number}").symlink_to(card / f"net/ens{number}")

    def give_to_vfio(self, address):
        (self.sysfs / "devices" / address / "enable").write_text("0\n")
        shutil.rmtree(self.sysfs / "devices" / address / "net", ignore_errors=True)

    def pass_through(self, address):
        self.give_to_vfio(address)
        (self.sysfs / "devices" / address / "enable").write_text("1\n")

    def take_back(self, address):
        (self.sysfs / "devices" / address / "net/vf").mkdir(parents=True)

    def stack_macvtap(self, address):
        (self.sysfs / "devices" / address / "net/vf/upper_macvtap0").touch()

    def writes(self):
        """Each that a card took: its number, the function's, the setting and the values."""
        return [json.loads(line) for line in self._log.read_text().splitlines()]

    def settings(self, card, function):
        own = (write[2:] for write in self.writes() if write[:2] == [card, function])
        return FRESH | dict(own)

    def answer(self, request):
        """The datagrams that the kernel would send."""
        _, kind, flags, sequence, port = HEADER.unpack_from(request)
        assert kind in (RTM_GETLINK, RTM_NEWLINK, RTM_SETLINK)
        link = request[HEADER.size : HEADER.size + LINK.size]
        *_, index, _, changed_flags = LINK.unpack(link)
        assert changed_flags == 0
        attributes = dict(_unpack(request[HEADER.size + LINK.size :]))

        def message(kind, body):
            return HEADER.pack(HEADER.size + len(body), kind, 0, sequence, port) + body

        replies, error = [], 0
        if kind == RTM_GETLINK:
            assert struct.unpack("I", attributes[IFLA_EXT_MASK])[0] & RTEXT_FILTER_VF
            replies.append(message(RTM_NEWLINK, link + self._describe(index - 9000)))
        else:
            assert attributes.keys() == {IFLA_VFINFO_LIST}
            error = self._set(index, attributes[IFLA_VFINFO_LIST])
        if error or flags & ACK:
            echoed = request if error else request[: HEADER.size]
            replies.append(message(NLMSG_ERROR, struct.pack("i", -error) + echoed))
        return replies

    def _describe(self, card):
        def info(function):
            now = self.settings(card, function)
            fields = (_pack(k, form.pack(function, *now[n])) for k, (n, form) in SETTINGS.items())
            return _pack(IFLA_VF_INFO, b"".join(fields))

        return _pack(IFLA_VFINFO_LIST, b"".join(map(info, range(FUNCTIONS))))

    def _set(self, index, listed):
        lacks = (self.folder / f"{index}.lacks").read_text().split()
        [(kind, info)] = _unpack(listed)
        assert kind == IFLA_VF_INFO
        for kind, content in _unpack(info):
            name, form = SETTINGS[kind]
            function, *values = form.unpack(content)
            if name in lacks or (name == "rate" and values[0] and "min" in lacks):
                return errno.EOPNOTSUPP
            with self._log.open("a") as log:
                log.write(json.dumps([index - 9000, function, name, values]) + "\n")
        return 0


def _pack(kind, content):
    return ATTRIBUTE.pack(ATTRIBUTE.size + len(content), kind) + content


def _unpack(data):
    while data:
        length, kind = ATTRIBUTE.unpack_from(data)
        yield kind & 0x3FFF, data[ATTRIBUTE.size : length]
        data = data[(length + 3) & ~3 :]


def _stand_in_for_the_kernel(cards):
    """The kernel gets a request that does nothing, so that its receipt wakes the reader."""
    send, receive, answers = socket.socket.send, socket.socket.recvfrom, defaultdict(deque)

    def diverted_send(sock, data, *rest):
        if sock.family != socket.AF_NETLINK:
            return send(sock, data, *rest)
        for answer in cards.answer(bytes(data)):
            answers[sock].append(answer)
            send(sock, HEADER.pack(HEADER.size, NLMSG_NOOP, REQUEST | ACK, 0, 0))
        return len(data)

    def diverted_receive(sock, *rest):
        data, sender = receive(sock, *rest)
        return answers[sock].popleft() if sock.family == socket.AF_NETLINK else data, sender

    socket.socket.send, socket.socket.recvfrom = diverted_send, diverted_receive


if __name__ == "__main__":
    from kaon.cli.main import main

    _stand_in_for_the_kernel(Cards(Path(sys.argv.pop(1))))
    main()
