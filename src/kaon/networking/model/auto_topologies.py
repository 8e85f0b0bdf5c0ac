"""The network and the router that a project got by asking for any."""

from typing import Annotated

from kaon.networking.model.networks import NETWORKS
from kaon.store.tables import Column, Record, Table, reference


class AutoTopology(Record):
    project_id: Annotated[str, Column(primary_key=True)]
    network_id: Annotated[str, reference(NETWORKS, cascades=True)]
    # The project may have deleted it since.
    router_id: Annotated[str, Column(36)]


AUTO_TOPOLOGIES = Table("auto_topologies", AutoTopology)
