"""Clients of other servers' HTTP APIs."""
