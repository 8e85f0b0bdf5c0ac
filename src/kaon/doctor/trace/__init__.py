"""Follows one packet with ovn-trace, and tells its path in the words of the API."""
