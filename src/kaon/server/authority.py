"""The certificate authority of the managed southbound database.

OVN checks no names in a peer's certificate, only that this authority signed it. So a host's is
marked for clients alone, and cannot pose as the database. OVN has no revocation list either, so a
host's is short-lived, and its agent renews it with a token that can be revoked.
"""

import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from kaon.errors import BadRequest, KaonError
from kaon.state import write_private

HOST_LIFETIME = timedelta(days=30)
OWN_LIFETIME = timedelta(days=30 * 365)
CLOCK_SKEW = timedelta(days=1)

_PEM = serialization.Encoding.PEM


class Authority:
    """`path` holds its key and its certificate, and is made if it is missing."""

    def __init__(self, path: Path) -> None:
        try:
            if not path.exists():
                self._key = _new_key()
                # ovn-controller remembers earlier authorities, and tells them apart by name.
                self._name = _name(f"Kaon southbound authority {secrets.token_hex(4)}")
                root = x509.BasicConstraints(ca=True, path_length=0)
                own = self._sign(self._name, self._key.public_key(), OWN_LIFETIME, root)
                write_private(path, _private_text(self._key) + own)
            content = path.read_bytes()
            key = serialization.load_pem_private_key(content, None)
            certificate = x509.load_pem_x509_certificate(content)
        except OSError as error:
            raise KaonError(f"Cannot keep an authority in {path}: {error.strerror}.") from None
        except (ValueError, TypeError):
            key = None
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise KaonError(
                f"{path} is damaged. Restore it, or remove it and then restart each host's agent."
            )
        self._key, self._name = key, certificate.subject
        self.certificate = certificate.public_bytes(_PEM).decode()

    def for_database(self) -> str:
        """A new key with its certificate."""
        key = _new_key()
        purpose = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
        return _private_text(key) + self._sign(
            _name("southbound"), key.public_key(), OWN_LIFETIME, purpose
        )

    def for_chassis(self, name: str, request: str) -> str:
        """Of the request, only the key counts. OVN's access control goes by the name."""
        try:
            parsed = x509.load_pem_x509_csr(request.encode())
            key = parsed.public_key() if parsed.is_signature_valid else None
        except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
            key = None
        if key is None:
            raise BadRequest("The request is not a signed certificate request in PEM.")
        purpose = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
        return self._sign(_name(name), key, HOST_LIFETIME, purpose)

    def _sign(
        self,
        name: x509.Name,
        key: CertificatePublicKeyTypes,
        life: timedelta,
        use: x509.ExtensionType,
    ) -> str:
        now = datetime.now(UTC)
        builder = x509.CertificateBuilder(
            issuer_name=self._name,
            subject_name=name,
            public_key=key,
            serial_number=x509.random_serial_number(),
            not_valid_before=now - CLOCK_SKEW,
            not_valid_after=now + life,
        )
        signed = builder.add_extension(use, critical=True).sign(self._key, hashes.SHA256())
        return signed.public_bytes(_PEM).decode()


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _private_text(key: ec.EllipticCurvePrivateKey) -> str:
    plain = serialization.NoEncryption()
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, plain).decode()
