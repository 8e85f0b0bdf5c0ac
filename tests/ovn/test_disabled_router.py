from tests.support import routers


def test_a_disabled_router_has_no_bfd_session_for_northd_to_crash_on(ovn, admin):
    outside = routers.external(admin, "172.24.9.0/24")
    router = routers.new_router(admin, routers.gateway(outside), **routers.ECMP_AND_BFD)
    for is_up in (True, False, True):
        admin.update("router", router, admin_state_up=is_up)
        ovn.sync()
        assert len(ovn.rows_of("BFD", "router", router)) == is_up
    routers.delete_router(admin, router)
