"""Guaranteed bandwidth: what hosts offer, what ports ask for, and the claims between."""
