"""What runs on a host that carries ports."""
