"""SR-IOV cards and their virtual functions, as sysfs shows them."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kaon.errors import KaonError


@dataclass(frozen=True)
class Card:
    name: str
    physnets: Sequence[str]
    index: int


@dataclass(frozen=True)
class Function:
    card: Card
    number: int
    directory: Path

    def is_in_use(self) -> bool:
        """Whether a guest has it. Nova listens for the port's event only once it starts the guest.

        With macvtap, a device is stacked on the function's. Passed through, it has none here, but
        nor has one that waits under vfio-pci or under no driver. That is enabled only while open.
        """
        devices = self.directory / "net"
        with suppress(FileNotFoundError):  # its device goes just now, as a guest takes it
            if any(devices.glob("*")):
                return any(devices.glob("*/upper_macvtap*"))
        try:
            return (self.directory / "enable").read_text().strip() != "0"
        except OSError:
            return True  # or Nova would wait in vain


def functions(
    sysfs: Path, physnets: Sequence[str], name: str, excluded: Container[str]
) -> dict[str, Function]:
    """By PCI address. A card is missing while it is passed through whole, for `direct-physical`."""
    directory = sysfs / "class/net" / name
    try:
        card = Card(name, tuple(physnets), int((directory / "ifindex").read_text()))
        links = {link.readlink().name: link for link in directory.glob("device/virtfn*")}
    except OSError as error:
        raise KaonError(f"Cannot read {error.filename}: {error.strerror}.") from None
    return {
        address: Function(card, int(link.name.removeprefix("virtfn")), link)
        for address, link in links.items()
        if address not in excluded
    }
