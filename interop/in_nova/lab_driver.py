"""Nova's fake hypervisor, with the network steps of libvirt's: it plugs, and waits for the event.

The stock one never waits, so it boots servers whether or not anything tells it of a plugged port.
$LAB_NAMESPACE and $OVS_RUNDIR name the lab host that this compute service stands for.
"""

import os
import subprocess

import nova.conf
from nova.virt import fake

CONF = nova.conf.CONF


def _run(*command):
    return subprocess.run(command, check=True, timeout=60, stdout=subprocess.PIPE, text=True).stdout


def _ip(*arguments):
    return _run("ip", "-netns", os.environ["LAB_NAMESPACE"], *arguments)


def _plug(instance, vifs):
    """A tap and an OVS port, as os-vif makes them."""
    for vif in vifs or ():
        tap, network = vif["devname"], vif["network"]
        if tap not in _ip("tuntap", "list"):
            _ip("tuntap", "add", tap, "mode", "tap")
        _ip("link", "set", tap, "mtu", str(network["meta"]["mtu"]), "up")
        ids = {"iface-id": vif["id"], "attached-mac": vif["address"], "vm-uuid": instance.uuid}
        settings = [f'external_ids:{key}="{value}"' for key, value in ids.items()]
        add = ["--may-exist", "add-port", network["bridge"], tap]
        _run("ovs-vsctl", *add, "--", "set", "Interface", tap, *settings)


def _unplug(vifs):
    for vif in vifs or ():
        _run("ovs-vsctl", "--if-exists", "del-port", vif["devname"])
        if vif["devname"] in _ip("tuntap", "list"):
            _ip("link", "delete", vif["devname"])


class Driver(fake.FakeDriverWithoutFakeNodes):
    def spawn(self, context, instance, *args, network_info=None, **kwargs):
        self._plug_and_wait(instance, network_info or ())
        super().spawn(context, instance, *args, **kwargs)

    def destroy(self, context, instance, network_info, *args, **kwargs):
        _unplug(network_info)
        super().destroy(context, instance, network_info, *args, **kwargs)

    def attach_interface(self, context, instance, image_meta, vif):
        _plug(instance, [vif])

    def detach_interface(self, context, instance, vif):
        _unplug([vif])

    def migrate_disk_and_power_off(self, context, instance, dest, flavor, network_info, *_, **__):
        _unplug(network_info)

    def finish_migration(self, context, migration, instance, disks, network_info, *args, **kwargs):
        _plug(instance, network_info)
        super().finish_migration(context, migration, instance, disks, None, *args, **kwargs)

    def finish_revert_migration(self, context, instance, network_info, *args, **kwargs):
        self._plug_and_wait(instance, network_info)
        super().finish_revert_migration(context, instance, network_info, *args, **kwargs)

    def pre_live_migration(self, context, instance, devices, network_info, disks, migrate_data):
        _plug(instance, network_info)  # the source's compute manager does the waiting
        return migrate_data

    def post_live_migration_at_source(self, context, instance, network_info):
        _unplug(network_info)
        self.instances.pop(instance.uuid, None)

    def _plug_and_wait(self, instance, vifs):
        events = [("network-vif-plugged", vif["id"]) for vif in vifs if not vif["active"]]
        seconds = CONF.vif_plugging_timeout
        with self.virtapi.wait_for_instance_event(instance, events, timeout=seconds):
            _plug(instance, vifs)
