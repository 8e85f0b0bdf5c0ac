"""`kaon agent metadata`: one process that answers the metadata requests of a host's guests."""
