"""Kaon's exception tree.

KaonError               the command line prints it and exits 1
└── ApiError            each API renders it in its own envelope
    ├── BadRequest      400
    │   └── InvalidInput
    ├── Unauthorized    401
    ├── Forbidden       403
    ├── NotFound        404
    ├── Conflict        409
    ├── TooManyRequests 429
    └── Unavailable     503

A message names the object, the cause and, where there is one, the remedy.
"""


class KaonError(Exception):
    """A failure that its message explains to the user; anything else is a bug."""


class ApiError(KaonError):
    """`kind` is the name that clients branch on, such as Neutron's `PortNotFound`."""

    status = 500
    kind = "HTTPInternalServerError"
    # The seconds after which the same request may succeed. A 503 has 1 if it does not say.
    retry_after: int | None = None

    def __init__(self, message: str, kind: str | None = None, status: int | None = None) -> None:
        super().__init__(message)
        self.kind = kind or self.kind
        self.status = status or self.status


class BadRequest(ApiError):
    status = 400
    kind = "HTTPBadRequest"


class InvalidInput(BadRequest):
    """Each value is well formed, but together, or in this cloud, they make no sense."""

    kind = "InvalidInput"


class Unauthorized(ApiError):
    status = 401
    kind = "HTTPUnauthorized"
    # Where to get a token, if not from Kaon.
    login_url: str | None = None


class Forbidden(ApiError):
    status = 403
    kind = "PolicyNotAuthorized"


class NotFound(ApiError):
    status = 404
    kind = "HTTPNotFound"


class Conflict(ApiError):
    status = 409
    kind = "Conflict"


class TooManyRequests(ApiError):
    status = 429
    kind = "HTTPTooManyRequests"

    def __init__(self, message: str, retry_after: int) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unavailable(ApiError):
    status = 503
    kind = "ServiceUnavailable"
