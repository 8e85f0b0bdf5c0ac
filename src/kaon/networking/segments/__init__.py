"""The VLANs and tunnels that carry networks, and the ranges that their IDs come from."""
