"""Ports: their addresses, their binding to a host, and their status."""
