"""ML2's options: the types of network, their physnets and IDs, and what they can carry."""

from collections.abc import Callable

from kaon import ini
from kaon.errors import KaonError
from kaon.rest import values
from kaon.settings import NETWORK_TYPES, SEGMENT_ID_BOUNDS, Settings, Span

_TYPE_DRIVERS = ("ml2", "type_drivers")
PROJECT_TYPES = ("ml2", "project_network_types"), ("ml2", "tenant_network_types")

# For these, an empty value is an empty list. For the others it leaves the default.
LISTS = {"project_network_types", "geneve_ranges", "vxlan_ranges", "gre_ranges", "flat_physnets"}


def is_physnet(name: str) -> bool:
    try:
        return bool(values.physnet(name))
    except ValueError:
        return False


def _types(text: str) -> tuple[str, ...]:
    """Neutron too starts without a driver that it lacks."""
    return tuple(name for name in ini.items(text.lower()) if name in NETWORK_TYPES)


def _project_types(text: str) -> tuple[str, ...]:
    """Deployers list flat too, which has no IDs to hand out."""
    return tuple(name for name in _types(text) if name in SEGMENT_ID_BOUNDS)


def _span(network_type: str, text: str) -> Span:
    if text.count(":") != 1:
        raise ValueError(f"{text!r} is not MINIMUM:MAXIMUM")
    first, last = map(ini.integer(*SEGMENT_ID_BOUNDS[network_type]), text.split(":"))
    if first > last:
        raise ValueError(f"{text!r} ends before it starts")
    return first, last


def _tunnel_ranges(network_type: str) -> Callable[[str], tuple[Span, ...]]:
    return lambda text: tuple(_span(network_type, item) for item in ini.items(text))


def _vlan_ranges(text: str) -> dict[str, tuple[Span, ...]]:
    ranges: dict[str, tuple[Span, ...]] = {}
    alone: dict[str, tuple[Span, ...]] = {}
    for item in ini.items(text):
        physnet, colon, ids = map(str.strip, item.partition(":"))
        if not physnet:
            raise ValueError(f"{item!r} names no physnet")
        if colon:
            ranges[physnet] = (*ranges.get(physnet, ()), _span("vlan", ids))
        else:
            alone[physnet] = ()
    return {physnet: own for physnet, own in (ranges | alone).items() if is_physnet(physnet)}


def _flat_physnets(text: str) -> tuple[str, ...] | None:
    return None if "*" in ini.items(text) else tuple(filter(is_physnet, ini.items(text)))


def _mtu(text: str) -> int:
    """0 stands for no limit."""
    mtu = min(max(ini.integer(maximum=2**63)(text), 0), 65535)
    if 0 < mtu < 68:
        raise ValueError("IP needs an MTU of at least 68")
    return mtu


def _physnet_mtus(text: str) -> dict[str, int]:
    pairs = (item.partition(":") for item in ini.items(text))
    return {name.strip(): mtu for name, _, given in pairs if (mtu := _mtu(given))}


OPTIONS: ini.Options = {
    _TYPE_DRIVERS: ("network_types", _types),
    **dict.fromkeys(PROJECT_TYPES, ("project_network_types", _project_types)),
    ("ml2", "external_network_type"): ("external_network_type", lambda t: (*_types(t), None)[0]),
    ("default", "global_physnet_mtu"): ("physnet_mtu", lambda t: _mtu(t) or Settings.physnet_mtu),
    ("ml2", "path_mtu"): ("path_mtu", _mtu),
    ("ml2", "physical_network_mtus"): ("physnet_mtus", _physnet_mtus),
    ("ml2", "overlay_ip_version"): ("overlay_ip_version", values.ip_version),
    ("ml2_type_flat", "flat_networks"): ("flat_physnets", _flat_physnets),
    ("ml2_type_vlan", "network_vlan_ranges"): ("vlan_ranges", _vlan_ranges),
    ("ml2_type_vxlan", "vni_ranges"): ("vxlan_ranges", _tunnel_ranges("vxlan")),
    ("ml2_type_gre", "tunnel_id_ranges"): ("gre_ranges", _tunnel_ranges("gre")),
    ("ml2_type_geneve", "vni_ranges"): ("geneve_ranges", _tunnel_ranges("geneve")),
    ("ml2_type_geneve", "max_header_size"): ("geneve_header_size", ini.integer(0, 1024)),
}


def type_drivers(files: ini.Files) -> tuple[str, ...]:
    return files.words(_TYPE_DRIVERS) or ("local", *NETWORK_TYPES)


def project_types(files: ini.Files) -> tuple[str, ...]:
    """As the files mean them, with those that Kaon passes over."""
    if files.find(*PROJECT_TYPES):
        return files.words(*PROJECT_TYPES)
    listed = type_drivers(files)
    return ("local",) if "local" in listed and "geneve" not in listed else ("geneve",)


def unread(files: ini.Files) -> set[ini.Name]:
    """The ranges of a type that is not loaded may hold anything, such as a template's blank."""
    sections = {f"ml2_type_{name}" for name in NETWORK_TYPES if name not in type_drivers(files)}
    return {name for name in OPTIONS if name[0] in sections and name[1] != "max_header_size"}


def check(files: ini.Files) -> None:
    wishes = {
        "project_network_types": project_types(files),
        "external_network_type": files.words(("ml2", "external_network_type")),
    }
    for option, names in wishes.items():
        for name in names:
            if name not in (*type_drivers(files), "local"):
                raise KaonError(
                    f"{option.partition('_')[0].title()} networks are to be {name}, but [ml2]"
                    f" type_drivers does not list it. Add it there, or set [ml2] {option}."
                )
