"""Answers for the operator: what is wrong, and where a packet goes."""
