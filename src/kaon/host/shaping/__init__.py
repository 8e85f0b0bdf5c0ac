"""Keeps egress guarantees, in the same way on both datapaths and with every OVN.

OVN's own queues fall short of that. It picks one by the packet's priority, which the userspace
datapath does not hand to the kernel. From 23.06 on it makes none for tunnels. And it shares out a
device's speed, not what the host offers. So Kaon makes the queues, on the NICs themselves, and
tells the kernel how to recognise each port's frames.

Every host runs this all the time, so it imports neither pyroute2 nor the server's libraries.
"""

DAEMON_NAME = "kaon-shaper"
