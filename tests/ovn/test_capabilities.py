"""Kaon follows what the running OVN says that it can do."""

from tests.support.ovn import OwnOvn
from tests.support.waiting import eventually


def test_dhcp_options_follow_an_upgrade_and_a_downgrade_of_ovn(ovn_tools):
    def declare(name, code, of):  # as northd does when it starts
        ovn.sbctl("create", "DHCPv6_Options", f"name={name}", f"code={code}", f"type={of}")

    def ignored():
        return [
            option["opt_name"] for option in admin.show("port", port)["extra_dhcp_opts_ignored"]
        ]

    def served():
        ovn.settle()
        [row] = ovn.rows_of("DHCP_Options", "port", port)
        return {k: v for k, v in row["options"].items() if k not in ("server_id", "domain_search")}

    with OwnOvn(northd=False) as own, own.served() as ovn:
        admin = ovn.admin
        declare("dns_server", 23, "ipv6")
        declare("ia_addr", 5, "ipv6")
        given = {"23": "fd00::53", "59": "http://boot/a", "31": "fd00::123", "5": "fd00::5"}
        options = [{"opt_name": k, "opt_value": v, "ip_version": 6} for k, v in given.items()]
        port = admin.port(admin.network("fd00::/64"), extra_dhcp_opts=options)
        eventually(lambda: ignored() == ["59", "31", "5"])
        assert served() == (before := {"dns_server": "{fd00::53}"})

        declare("bootfile_name", 59, "str")
        declare("bootfile_name_alt", 254, "str")
        declare("sntp_server", 31, "ipv6")  # no release has it yet
        eventually(lambda: ignored() == ["5"])
        urls = dict.fromkeys(["bootfile_name", "bootfile_name_alt"], '"http://boot/a"')
        assert served() == before | urls | {"sntp_server": "{fd00::123}"}

        for row in ovn.rows("DHCPv6_Options", "code>23", database="sb"):
            ovn.sbctl("destroy", "DHCPv6_Options", row["_uuid"])
        eventually(lambda: ignored() == ["59", "31", "5"])
        assert served() == before
