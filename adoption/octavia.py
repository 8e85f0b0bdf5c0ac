"""A real Octavia with the OVN provider alone: its API and its driver agent, on loopback."""

from contextlib import contextmanager, suppress

from benchmarks.services import ini
from interop.cloud import until
from tests.support import venvs
from tests.support.client import Client
from tests.support.loopback import free_ports

PACKAGES = ["octavia==19.0.0", "ovn-octavia-provider==11.0.0", "pymysql"]
PROGRAMS = ("octavia-driver-agent", "octavia-api")
# The provider looks for the driver agent's sockets in /run/octavia, whatever the config file says.
_OWN_RUN = 'mount -t tmpfs none /run && ln -s "$0" /run/octavia && exec "$@"'


class Octavia:
    def __init__(self, cloud):
        self._cloud, self._venv = cloud, cloud.state / "octavia"
        [self._port] = free_ports(1)
        self._client = Client(f"http://127.0.0.1:{self._port}", cloud.admin.token)

    def start(self):
        venvs.install(self._venv, PACKAGES)
        services, config = self._cloud.services, self._cloud.folder / "octavia.conf"
        config.write_text(ini(self._options()))
        self._cloud.neutron.sql("DROP DATABASE IF EXISTS octavia; CREATE DATABASE octavia")
        given = f"--config-file={config}"
        services.run(self._venv / "bin/octavia-db-manage", given, "upgrade", "head")
        (sockets := self._cloud.folder / "octavia").mkdir(exist_ok=True)
        apart = ["unshare", "--mount", "sh", "-c", _OWN_RUN, sockets]
        for program in PROGRAMS:
            services.spawn(program, *apart, self._venv / "bin" / program, given)

        def answers():
            with suppress(OSError):
                return self.call("GET", "loadbalancers")

        services.wait_for("Octavia", answers)

    def call(self, method, path, body=None):
        return self._client.request(method, f"/v2/lbaas/{path}", body).ok()

    def balance(self, subnet_id, member, port):
        """A new load balancer for one TCP port of one guest, with a health monitor."""
        wanted = {"provider": "ovn", "vip_subnet_id": subnet_id, "project_id": member["project_id"]}
        balancer = self.call("POST", "loadbalancers", {"loadbalancer": wanted})["loadbalancer"]

        def add(path, noun, **fields):
            self.wait_for(balancer)
            return self.call("POST", path, {noun: fields})[noun]["id"]

        tcp = {"protocol": "TCP"}
        front = add(
            "listeners", "listener", loadbalancer_id=balancer["id"], protocol_port=port, **tcp
        )
        pool = add("pools", "pool", listener_id=front, lb_algorithm="SOURCE_IP_PORT", **tcp)
        held = member["fixed_ips"][0]
        where = {"address": held["ip_address"], "subnet_id": held["subnet_id"]}
        add(f"pools/{pool}/members", "member", protocol_port=port, **where)
        timers = {"delay": 1, "timeout": 1, "max_retries": 1, "max_retries_down": 2}
        add("healthmonitors", "healthmonitor", pool_id=pool, type="TCP", **timers)
        return self.wait_for(balancer)

    def wait_for(self, balancer, operating_status=None):
        def settled():
            now = self.call("GET", f"loadbalancers/{balancer['id']}")["loadbalancer"]
            assert now["provisioning_status"] != "ERROR", f"see {self._cloud.services.logs}"
            is_so = operating_status in (None, now["operating_status"])
            return now["provisioning_status"] == "ACTIVE" and is_so and now

        return until(settled, f"the load balancer to be {operating_status or 'ACTIVE'}", 90)

    def _options(self):
        cloud = self._cloud
        return {
            "DEFAULT": {"transport_url": "fake://"},
            "database": {"connection": cloud.services.database_url("octavia")},
            "api_settings": {
                "bind_port": self._port,
                "enabled_provider_drivers": "ovn:OVN",
                "default_provider_driver": "ovn",
            },
            "driver_agent": {"enabled_provider_agents": "ovn"},
            "oslo_messaging": {"topic": "octavia"},
            "keystone_authtoken": {**cloud.login, "www_authenticate_uri": cloud.login["auth_url"]},
            "service_auth": cloud.login,
            "neutron": cloud.login,
            "ovn": {
                "ovn_nb_connection": cloud.neutron.ovn.northbound,
                "ovn_sb_connection": cloud.neutron.ovn.southbound,
            },
        }


@contextmanager
def running(cloud):
    octavia = Octavia(cloud)
    try:
        octavia.start()
        yield octavia
    finally:
        cloud.services.stop(*PROGRAMS)
