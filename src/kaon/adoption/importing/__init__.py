"""Turns what Neutron said into Kaon's records, in one transaction."""
