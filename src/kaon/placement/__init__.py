"""Placement: who provides which resources, and who has been allocated them."""
