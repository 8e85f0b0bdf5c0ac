"""Kaon: OpenStack's Networking API in front, OVN behind, SQL in between."""
