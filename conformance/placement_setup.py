"""Which Placement's tests run, and how they are pointed at a server."""

PACKAGES = ["openstack-placement==16.0.0", "gabbi==4.2.3", "oslotest"]


def configure(server, _):
    return {
        "PLACEMENT_URL": f"{server.origin}/placement",
        # Only a service may reshape.
        "PLACEMENT_ADMIN_TOKEN": server.project("admin", "service").token,
        "PLACEMENT_USER_TOKEN": server.project("member").token,
    }
