"""`kaon agent`: the daemons that speak for a host. They import nothing of the server's."""
