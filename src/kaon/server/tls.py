"""The API's certificate: checked at the start, and what a client needs to know to accept it."""

import socket
import ssl
from dataclasses import dataclass
from datetime import UTC, datetime
from ipaddress import ip_address
from pathlib import Path
from typing import NoReturn

import structlog

from kaon.errors import KaonError
from kaon.settings import Settings

log = structlog.get_logger()


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path
    # What clients must trust, unless the system's authorities do.
    authority: Path | None
    # If set, only clients with a certificate of this authority may connect.
    client_authority: Path | None
    # The DNS names and addresses that the certificate is for.
    names: tuple[str, ...]

    def name_for(self, address: str, *, loopback: bool, elsewhere: bool) -> str:
        """The name in the certificate that most surely leads from this machine to `address`."""
        short = socket.gethostname().lower().partition(".")[0]
        names = [name.replace("*", short) for name in self.names]
        own = [name for name in names if name.partition(".")[0] == short or _is_own_address(name)]
        wanted = [address, *(["localhost"] if loopback else []), *(own if elsewhere else [])]
        return next((name for name in wanted if name in names), names[0])


def _is_own_address(name: str) -> bool:
    try:
        family = socket.AF_INET if ip_address(name).version == 4 else socket.AF_INET6
        with socket.socket(family) as probe:
            probe.bind((name, 0))
    except (ValueError, OSError):
        return False
    return True


def load(settings: Settings) -> Tls | None:
    if not settings.use_tls:
        if settings.tls_certificate:
            log.warning("Serving plain HTTP: [ssl] counts only with [DEFAULT] use_ssl = true.")
        return None
    if not settings.tls_certificate:
        raise KaonError("TLS needs a certificate. Give --tls-cert, or [ssl] cert_file.")
    certificate = _readable(settings.tls_certificate)
    key = _readable(settings.tls_key) if settings.tls_key else certificate
    names, has_root = _inspect(certificate)
    _check_key(certificate, key)
    authority = _authority(settings.tls_authority) or (certificate if has_root else None)
    return Tls(certificate, key, authority, _authority(settings.tls_client_authority), names)


def _readable(text: str) -> Path:
    path = Path(text).expanduser().absolute()  # not resolved: a renewal may move a link
    try:
        path.open("rb").close()
    except OSError as error:
        raise KaonError(f"Cannot read {path}: {error.strerror}.") from None
    return path


def _authority(text: str | None) -> Path | None:
    if not text:
        return None
    path = _readable(text)
    try:
        ssl.create_default_context(cafile=path)
    except ssl.SSLError:
        raise KaonError(f"{path} holds no certificate in PEM form.") from None
    return path


def _inspect(certificate: Path) -> tuple[tuple[str, ...], bool]:
    """Its names, and whether the file ends in a certificate that is its own authority."""
    from cryptography import x509  # 10 MB that a server without TLS is spared

    try:
        chain = x509.load_pem_x509_certificates(certificate.read_bytes())
    except ValueError:
        raise KaonError(f"{certificate} holds no certificate in PEM form.") from None
    names = tuple(
        str(name.value).lower()
        for extension in chain[0].extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
        if isinstance(name, x509.DNSName | x509.IPAddress)
    )
    if not names:
        raise KaonError(f"{certificate} has no subjectAltName, so no client would accept it.")
    if (end := chain[0].not_valid_after_utc) < datetime.now(UTC):
        log.error("The API's certificate has expired.", path=str(certificate), on=end.isoformat())
    return names, chain[-1].issuer == chain[-1].subject


def _check_key(certificate: Path, key: Path) -> None:
    def no_passphrase() -> NoReturn:
        raise KaonError(f"{key} is encrypted. Remove its passphrase with `openssl pkey`.")

    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, no_passphrase)
    except ssl.SSLError:
        raise KaonError(
            f"{key} does not hold the private key of {certificate} in PEM form."
            " Name it with --tls-key, or [ssl] key_file."
        ) from None
