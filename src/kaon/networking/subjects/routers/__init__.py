"""A router's paths, their health, and the hosts of its gateways."""
