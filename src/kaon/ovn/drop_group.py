"""Whether the port group that drops is in parts. That follows from what OVN has."""

from kaon.ovn import desired
from kaon.ovn.compile.security import DROP_GROUP, DROP_PARTS
from kaon.ovn.northbound import Northbound
from kaon.ovn.rows import place, uuid_of

# From this many ports on.
PARTS_FROM = 2000
# The rows that tell whether OVN has the whole group, and its parts.
TELLING = [("Port_Group", uuid_of("Port_Group", name)) for name in (DROP_GROUP, DROP_PARTS[0])]


def is_in_parts(northbound: Northbound) -> bool:
    """Whether ports belong in the parts, and not in the whole group."""
    return desired.DROP_PARTS in northbound.owned and not _has_operators_acl(northbound)


def lacks_parts(northbound: Northbound) -> bool:
    """Whether the cloud has grown large, and they are still to be written."""
    is_large = len(northbound.tables["Logical_Switch_Port"]) >= PARTS_FROM
    is_whole = desired.DROP_PARTS not in northbound.owned
    return is_large and is_whole and not _has_operators_acl(northbound)


def _has_operators_acl(northbound: Northbound) -> bool:
    """It applies only to ports that are in the whole group."""
    return northbound.has_others_in(place("Port_Group", DROP_GROUP, "acls"))
