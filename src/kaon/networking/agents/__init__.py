"""The hosts that can carry ports."""
