"""Operators' policy files. Nothing here is imported unless the cloud has one.

`files` reads them, and `conditions` has oslo.policy parse each rule. `rulebook` puts them over
Neutron's `defaults`, and binds each rule to what it judges, as `targets` allows. For one caller,
`ruling` settles all that a rule asks of the token. What is left asks of the object alone: a write
tests that in Python, and a read adds it to its SQL, so that a list is still one query.
"""
