"""Takes a Neutron's northbound database over in place, and gives it back."""
