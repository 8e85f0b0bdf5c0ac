"""A port's addresses, its binding to a host, its security and its status."""
