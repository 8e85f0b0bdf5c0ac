"""Keeps egress guarantees on the userspace datapath, where OVN's `qos_min_rate` has no effect.

OVN picks a packet's queue by its priority, which that datapath does not hand to the kernel. So the
kernel is told how to recognise each port's frames instead.

Every host runs this all the time, so it imports neither pyroute2 nor anything of the server.
"""

DAEMON_NAME = "kaon-shaper"
