"""What differs between OVNs. It is asked of the running one, and followed through an upgrade."""

from kaon.networking.subjects.ports.dhcp_catalog import Catalog, Declared
from kaon.ovn import features
from kaon.ovsdb.client import Client
from kaon.ovsdb.replica import Replica

# northd lists there the options that it can serve, by IP version.
_DHCP_TABLES = {4: "DHCP_Options", 6: "DHCPv6_Options"}
_SCHEMA_OF_23_06 = 20, 27, 2
_SCHEMA_OF_24_03 = 20, 33, 0


class Capabilities:
    def __init__(self, south: Client) -> None:
        # Since their reader last cleared it.
        self.have_changed = True
        # A change of schema ends the connection, and these with it.
        described = south.call("get_schema", south.database)
        schema, version = described["tables"], tuple(map(int, described["version"].split(".")))
        self.names_bfd_writers = "chassis_name" in schema["BFD"]["columns"]
        self.keeps_lost_ports = version < _SCHEMA_OF_24_03  # see `overtaken`
        self.features = {
            features.ARP_LIMIT: version >= _SCHEMA_OF_23_06,  # it came with no column of its own
            features.FDB_AGEING: "timestamp" in schema["FDB"]["columns"],
            features.OWNED_DNS: "options" in schema["DNS"]["columns"],
        }
        columns = dict.fromkeys(_DHCP_TABLES.values(), ("name", "code", "type"))
        self._tables = Replica(south, columns, lambda _: self._note_change()).tables

    @property
    def dhcp_options(self) -> Catalog:
        """Empty until northd has run."""
        return {
            (version, row["name"]): Declared(row["code"], row["type"])
            for version, table in _DHCP_TABLES.items()
            for row in self._tables[table].values()
        }

    def _note_change(self) -> None:
        self.have_changed = True
