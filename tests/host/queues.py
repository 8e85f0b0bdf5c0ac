"""What `tc` says of the shares on a device in this thread's network namespace."""

import re
from typing import NamedTuple

from kaon.host import programs


class Share(NamedTuple):
    classid: str
    ceiling: str
    packets: int


def shares(device):
    """The classes that a filter feeds, by their rate as tc prints it."""
    classes = programs.run("tc", "-statistics", "class", "show", "dev", device)
    fed = re.findall(r"flowid (\S+)", programs.run("tc", "filter", "show", "dev", device))
    pattern = r"class htb (\S+) .* rate (\S+) ceil (\S+) .*\n Sent \d+ bytes (\d+) pkt"
    return {
        rate: Share(classid, ceiling, int(packets))
        for classid, rate, ceiling, packets in re.findall(pattern, classes)
        if classid in fed
    }


def root_qdisc(device):
    return programs.run("tc", "qdisc", "show", "dev", device, "root").split()[1]
