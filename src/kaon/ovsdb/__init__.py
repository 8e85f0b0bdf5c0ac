"""A small client of the OVSDB protocol (RFC 7047)."""
