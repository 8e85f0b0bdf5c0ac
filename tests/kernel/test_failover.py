"""BFD and failover where the kernel forwards, and keeps its flows when the daemons are gone."""

pytest_plugins = ["tests.support.site"]


def test_traffic_avoids_a_cut_uplink_and_then_a_dead_host(site):
    with site.two_networks():
        site.lab.command("cut", "isp1")
        site.wait_for_paths("bfd_status", "down", "up")
        site.wait_for_outbound(site.addresses[1])
        site.lab.command("repair", "isp1")
        site.wait_until_healthy()

        first, second = site.paths("host")
        assert first != second
        site.lab.command("kill", first)
        assert site.lab.output(first, "ovs-dpctl", "dump-flows") == ""
        site.wait_for_paths("host", second, second)
        site.wait_for_outbound(*site.addresses)
        site.lab.up()
        site.wait_until_healthy()
