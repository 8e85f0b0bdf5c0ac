"""The IDs of VLANs and tunnels, and the ranges that they come from."""
