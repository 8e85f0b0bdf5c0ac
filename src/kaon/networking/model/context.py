"""What a request's rules have at hand."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from kaon.networking.model.ledger import Ledger
from kaon.networking.model.notifications import Notices
from kaon.rest.caller import Caller
from kaon.settings import Settings
from kaon.store.transaction import Transaction


def timestamp(seconds: float | None = None) -> str:
    """The form that is both stored and sent. It sorts as text."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


@dataclass(slots=True)
class Context:
    tx: Transaction
    caller: Caller
    settings: Settings
    # Placement as this transaction sees it, whether built in or outside.
    placement: Ledger
    query: Mapping[str, list[str]] = field(default_factory=dict)
    is_write: bool = False
    # Set for a write, if the cloud sends notifications.
    notices: Notices | None = None
