"""Which of Open vSwitch's datapaths a lab's hosts forward with."""

from enum import StrEnum


class Datapath(StrEnum):
    USERSPACE = "userspace"  # needs no kernel module, so it runs in small VMs and in containers
    KERNEL = "kernel"

    @property
    def bridge_type(self) -> str:
        """Its name in a bridge's `datapath_type`."""
        return "system" if self is Datapath.KERNEL else "netdev"
