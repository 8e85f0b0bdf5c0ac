"""The routes of the Networking API. Wire names, parsers and policies live here alone."""
