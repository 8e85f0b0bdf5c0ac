"""Subnets, and how full they are."""
