"""`kaon adopt`: brings a running Neutron's cloud into an empty database."""
