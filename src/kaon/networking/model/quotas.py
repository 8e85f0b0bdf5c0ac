"""The limits that a project has in place of the configured ones."""

from typing import Annotated

from kaon.store.tables import Column, Record, Table

# In place of a project, for a default that came over from Neutron. A config file goes first.
INHERITED = ""


class Quota(Record):
    project_id: Annotated[str, Column(primary_key=True)]
    resource: Annotated[str, Column(64, primary_key=True)]
    limit: int


QUOTAS = Table("quotas", Quota)
