"""Pools that subnets take their CIDRs from, and the address scopes above them."""
