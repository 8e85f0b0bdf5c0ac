"""Who is asking."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from kaon.errors import Unauthorized

if TYPE_CHECKING:
    from kaon.rest.policy import Ruling

# For Kaon itself, where it must see every field of every object.
EVERY_ROLE = frozenset({"admin", "service", "manager", "member", "reader"})


class Account(NamedTuple):
    """What else a policy file may ask of a token, under the names that it uses."""

    user_name: str
    user_domain_id: str
    project_name: str
    project_domain_id: str
    is_admin_project: bool = True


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
    # None if it would cost a query, which is then made only for a policy file that asks.
    account: Account | None = None
    # Set for a request to the Networking API, if the cloud has a policy file.
    policy: "Ruling | None" = field(default=None, compare=False)
    # Set for a token that is good for some requests only. It judges a method and a path.
    restriction: Callable[[str, str], bool] | None = field(default=None, compare=False)

    def check_restriction(self, method: str, path: str) -> None:
        """A service that acts for the user makes requests of its own choosing."""
        if self.restriction and not self.via_service and not self.restriction(method, path):
            raise Unauthorized(f"The token's access rules do not allow {method} on this path.")

    @property
    def party(self) -> str:
        """Whose share of the worker it uses."""
        return f"host {self.host}" if self.host else self.project_id or self.user_id


# Turns `X-Auth-Token` and `X-Service-Token`, each empty if absent, into the caller, or raises
# Unauthorized. A service vouches for a token that has expired, as during a long migration.
Authenticator = Callable[[str, str], Caller]
