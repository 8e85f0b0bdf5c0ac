"""A bare-metal fleet's networks and ports, from TripleO's files, through the public API alone."""
