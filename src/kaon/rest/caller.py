"""Who is asking."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Caller:
    """`roles` includes the implied ones: an admin is a member, and a member is a reader."""

    user_id: str
    project_id: str | None
    roles: frozenset[str]
    # Whether a service such as Nova vouches for the request with `X-Service-Token`.
    via_service: bool = False
    # Set for a host's token, which has no user and no roles.
    host: str | None = None

    @property
    def party(self) -> str:
        """Whose share of the worker it uses."""
        return f"host {self.host}" if self.host else self.project_id or self.user_id


# Turns `X-Auth-Token` and `X-Service-Token`, each empty if absent, into the caller, or raises
# Unauthorized. A service vouches for a token that has expired, as during a long migration.
Authenticator = Callable[[str, str], Caller]
