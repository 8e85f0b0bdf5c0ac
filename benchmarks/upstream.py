"""Real Keystone, Placement and Neutron with ML2/OVN, on loopback.

They are set up as their installation guides advise, and for speed wherever there is a choice:

- uWSGI with a worker for each core, and no access log. It closes each connection.
- MariaDB over a unix socket, durable as by default. Neutron no longer supports PostgreSQL.
- Tokens are cached in memcached, so Keystone is asked once.
- No RPC, agents, notifications, calls to Nova or quotas.
- Only the plugins whose features Kaon has too.
- OVN's two databases and northd are started by the code that starts Kaon's.
"""

import getpass
import grp
import os
import secrets
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

from keystoneauth1.adapter import Adapter
from keystoneauth1.identity.v3 import Password
from keystoneauth1.session import Session

from benchmarks.services import Services, ini
from kaon.host import programs
from kaon.server.managed_ovn import ManagedOvn, missing_programs
from tests.support import venvs
from tests.support.loopback import free_ports
from tests.support.needs import unavailable

HERE = Path(__file__).resolve().parent
VENV = HERE.parent / ".venv/openstack"
PACKAGES = [
    *("neutron==29.0.0", "keystone==30.0.0", "openstack-placement==16.0.0"),
    *("eventlet", "pymysql", "pymemcache", "python-memcached", "pyuwsgi"),
    f"--constraint={HERE / 'upstream-constraints.txt'}",
]
WORKERS = len(os.sched_getaffinity(0))
SUMMARY = (
    f"Neutron 29.0.0 with ML2/OVN: {WORKERS} uWSGI workers, MariaDB, tokens cached in memcached;"
    " no RPC, notifications or quotas"
)
NEUTRON_WORKERS = ("neutron-ovn-maintenance-worker", "neutron-periodic-workers")
REGION = "RegionOne"
INTERFACES = ("public", "internal", "admin")
QUOTAS = ("network", "subnet", "port", "router", "security_group", "security_group_rule")


@contextmanager
def running(*, neutron=True):
    """Yields an `Upstream` that serves. Without Neutron, the catalog has no `network`."""
    if missing := programs.missing(["mariadbd", "memcached"]) + missing_programs():
        unavailable(f"{', '.join(missing)} is not installed")
    venvs.install(VENV, PACKAGES)
    with ExitStack() as stack:
        upstream = Upstream(stack.enter_context(Services(VENV / "logs")))
        if neutron:
            stack.callback(upstream.ovn.stop)
        upstream.start(neutron)
        yield upstream


class Upstream:
    """`login` has keystoneauth's options for an admin, and `session` is logged in with them."""

    workers = WORKERS

    def __init__(self, services, ports=None, password=None):
        self._services, self._folder = services, services.folder
        *ports, self._memcached_port = ports or free_ports(4)
        names = "keystone", "placement", "neutron"
        self.urls = {n: f"http://127.0.0.1:{port}" for n, port in zip(names, ports, strict=True)}
        self.ovn = ManagedOvn(self._folder / "ovn")
        options = {
            "auth_url": f"{self.urls['keystone']}/v3",
            "username": "admin",
            "password": password or secrets.token_hex(16),
            "project_name": "admin",
            "user_domain_name": "Default",
            "project_domain_name": "Default",
        }
        self.login = {"auth_type": "password", **options}
        self.session = Session(Password(**options), timeout=600)
        for name in names:
            services.variables[f"OS_{name.upper()}_CONFIG_DIR"] = self._folder
        services.variables["OS_NEUTRON_CONFIG_FILES"] = "neutron.conf"

    def start(self, neutron):
        services = self._services
        self._configure()
        services.start_mariadb(*self.urls)
        cache = ["-u", getpass.getuser(), "-l", "127.0.0.1", "-p", self._memcached_port, "-U", 0]
        services.spawn("memcached", "memcached", *cache)
        if neutron:
            self.ovn.ensure_running()
            services.spawn("schema", *self._command("neutron-db-manage"), "upgrade", "heads")
        self._start_keystone()
        services.run(*self._command("placement-manage"), "db", "sync")
        self.register("placement", self.urls["placement"])
        self._serve("placement")
        if neutron:
            services.finish("schema")
            self.register("network", self.urls["neutron"])
            self.start_neutron()
        self.session.invalidate()  # its token is older than the catalog

    def start_neutron(self):
        self._serve("neutron")
        for worker in NEUTRON_WORKERS:
            self._services.spawn(worker, *self._command(worker))
        self._services.wait_until_quiet()

    def _start_keystone(self):
        manage, run = self._command("keystone-manage"), self._services.run
        owner = ["--keystone-user", getpass.getuser()]
        run(*manage, "db_sync")
        run(*manage, "fernet_setup", *owner, "--keystone-group", grp.getgrgid(os.getgid()).gr_name)
        run(
            *[*manage, "bootstrap", f"--bootstrap-password={self.login['password']}"],
            *[f"--bootstrap-{kind}-url={self.login['auth_url']}" for kind in INTERFACES],
            f"--bootstrap-region-id={REGION}",
        )
        self._serve("keystone")
        # The services call each other as the admin, and some calls need this role.
        [role] = self._identity.get("/roles?name=service").json()["roles"]
        user, project = self.session.get_user_id(), self.session.get_project_id()
        self._identity.put(f"/projects/{project}/users/{user}/roles/{role['id']}")

    @property
    def _identity(self):
        return Adapter(self.session, endpoint_override=self.login["auth_url"])

    def register(self, service_type, url):
        """Add a service to the catalog."""
        service = {"type": service_type, "name": service_type}
        made = self._identity.post("/services", json={"service": service}).json()["service"]
        for interface in INTERFACES:
            endpoint = {"service_id": made["id"], "interface": interface, "region_id": REGION}
            self._identity.post("/endpoints", json={"endpoint": {**endpoint, "url": url}})

    def run_sql(self, database, statements):
        self._services.run_sql(database, statements)

    def _serve(self, name):
        url = self.urls[name]
        self._services.spawn(
            *[name, VENV / "bin/uwsgi", "--http-socket", url.removeprefix("http://")],
            *["--module", f"{name}.wsgi.api:application", "--virtualenv", VENV, "--master"],
            *["--processes", self.workers, "--enable-threads", "--lazy-apps", "--need-app"],
            *["--die-on-term", "--worker-reload-mercy", 3],
            *["--thunder-lock", "--buffer-size", 65535, "--listen", 1024, "--disable-logging"],
            *["--add-header", "Connection: close", "--set", f"start-time={int(time.time())}"],
        )

        def answers():
            with suppress(OSError), urlopen(f"{url}/v3" if name == "keystone" else url, timeout=5):
                return True

        self._services.wait_for(name, answers)

    def _command(self, program):
        return [
            VENV / "bin" / program,
            f"--config-file={self._folder}/{program.split('-')[0]}.conf",
        ]

    def _configure(self):
        memcached = f"127.0.0.1:{self._memcached_port}"
        database = {name: {"connection": self._services.database_url(name)} for name in self.urls}
        tokens = {
            **self.login,
            "www_authenticate_uri": self.login["auth_url"],
            "memcached_servers": memcached,
        }
        keys = {"key_repository": self._folder / "fernet"}
        files = {
            "keystone": {
                "DEFAULT": {"transport_url": "fake://"},
                "database": database["keystone"],
                "cache": {
                    "enabled": True,
                    "backend": "dogpile.cache.pymemcache",
                    "memcache_servers": memcached,
                },
                "identity": {"password_hash_rounds": 4},
                "token": {"expiration": 86400},
                **dict.fromkeys(("fernet_tokens", "fernet_receipts", "credential"), keys),
            },
            "placement": {
                "placement_database": database["placement"],
                "keystone_authtoken": tokens,
            },
            "neutron": {
                "database": database["neutron"],
                "keystone_authtoken": tokens,
                **self._neutron_options(),
            },
        }
        for name, sections in files.items():
            (self._folder / f"{name}.conf").write_text(ini(sections))

    def _neutron_options(self):
        return {
            "DEFAULT": {
                "core_plugin": "ml2",
                "service_plugins": "ovn-router,qos,placement,network_segment_range,segments,trunk",
                "api_paste_config": VENV / "etc/neutron/api-paste.ini",
                "state_path": self._folder,
                "dns_domain": "example.test.",
                "transport_url": "fake://",
                "rpc_workers": 0,
                "rpc_state_report_workers": 0,
                "dhcp_agent_notification": False,
                "notify_nova_on_port_status_changes": False,
                "notify_nova_on_port_data_changes": False,
            },
            "placement": self.login,
            "oslo_concurrency": {"lock_path": self._folder},
            "oslo_messaging_notifications": {"driver": "noop"},
            "quotas": {"default_quota": -1, **{f"quota_{name}": -1 for name in QUOTAS}},
            "ml2": {
                "mechanism_drivers": "ovn",
                "type_drivers": "flat,vlan,geneve,vxlan",
                "project_network_types": "geneve",
                "extension_drivers": "port_security,qos,dns,tag_ports_during_bulk_creation",
            },
            "ml2_type_geneve": {"vni_ranges": "1:10000", "max_header_size": 38},
            "ovn": {
                "ovn_nb_connection": self.ovn.northbound,
                "ovn_sb_connection": self.ovn.southbound,
                "dns_servers": "192.0.2.53",
            },
        }
