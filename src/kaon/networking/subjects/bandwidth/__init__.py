"""Guaranteed bandwidth: what hosts offer, what ports request, and the claims between.

A host's `offers` become its `providers` in Placement, and `provider_sync` says when. A port's
`requests` become its `claims`, on the providers of `provider_choice`, within `allocations`.
"""
