"""Which Tempest runs, and how it is pointed at a server."""

import configparser

from tests.support.routers import add_default_pool

PACKAGES = ["tempest==47.0.0", "neutron-tempest-plugin==3.3.0"]


def configure(server, folder):
    """Creates the external network and tempest.conf. Returns Tempest's environment."""
    if folder.name.endswith("production"):  # the other lists' tests make default pools themselves
        add_default_pool(server.admin)
    config = configparser.ConfigParser(interpolation=None)
    config.read_dict(_settings(server, folder))
    with (folder / "tempest.conf").open("w") as file:
        config.write(file)
    return {
        "TEMPEST_CONFIG_DIR": str(folder),
        "TEMPEST_CONFIG": "tempest.conf",
        "OS_TEST_TIMEOUT": "300",
    }


def _settings(server, folder):
    openrc = server.openrc
    aliases = [extension["alias"] for extension in server.admin.list("extension")]
    public = server.admin.network(
        "198.18.0.0/20", subnet={"enable_dhcp": False}, name="public", **{"router:external": True}
    )
    return {
        "DEFAULT": {"log_dir": folder, "log_file": "tempest.log", "debug": True},
        "oslo_concurrency": {"lock_path": folder / "locks"},
        "auth": {
            "use_dynamic_credentials": True,
            "create_isolated_networks": False,
            "admin_username": openrc["OS_USERNAME"],
            "admin_password": openrc["OS_PASSWORD"].replace("$", "$$"),
            "admin_project_name": openrc["OS_PROJECT_NAME"],
            "admin_domain_name": "Default",
            "admin_user_domain_name": "Default",
            "admin_project_domain_name": "Default",
        },
        "identity": {"uri_v3": openrc["OS_AUTH_URL"], "region": openrc["OS_REGION_NAME"]},
        "service_available": dict.fromkeys(["nova", "glance", "cinder", "swift", "horizon"], False),
        "enforce_scope": {"neutron": True},
        "network": {
            "default_network": "10.200.0.0/16",
            "public_network_id": public["id"],
            "build_timeout": 20,  # for a status to change; by default a failure takes minutes
        },
        "network-feature-enabled": {
            "api_extensions": ",".join(sorted(aliases)),
            "ipv6_subnet_attributes": True,
        },
        "neutron_plugin_options": {
            "provider_vlans": "physnet0",
            "available_type_drivers": "flat,vlan,vxlan,geneve",
            "create_shared_resources": True,
            "firewall_driver": "ovn",
        },
    }
