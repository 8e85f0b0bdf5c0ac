import os
import signal

from tests.support.nova import CHANGED, PLUGGED, in_catalog, of_new_server


def test_a_destination_is_ready_once_it_answers_even_to_a_new_controller(ovn, admin, new_chassis):
    source, target = new_chassis(), new_chassis()
    moving = {"binding:host_id": source.host, "binding:profile": {"migrating_to": target.host}}
    port = admin.port(admin.network(), of_new_server() | moving)
    with in_catalog(admin) as nova:
        source.claim(port)
        nova.wait_for(port, PLUGGED)
        target.fall_silent()
        [row] = ovn.rows("Chassis", f"name={target.id}", database="sb")
        ovn.sbctl("set", "Port_Binding", port["id"], f"additional_chassis={row['_uuid']}")
        target.wait_until(alive=False)
        admin.update("port", port, name="after all earlier events")
        nova.wait_for(port, CHANGED)
        assert nova.heard(port) == [PLUGGED, CHANGED]

        os.kill(ovn.controller_pid, signal.SIGKILL)
        target.resume()
        nova.wait_for(port, PLUGGED, times=2)
