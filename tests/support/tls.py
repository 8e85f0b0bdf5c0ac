"""A private certificate authority, which the tests' client trusts.

with Server(*tls.flags(tmp_path)) as server: ...
"""

import ssl
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def issue(folder, *names, own_authority=False):
    """Writes and returns the paths of a certificate for `names`, its key and its authority."""
    key = ec.generate_private_key(ec.SECP256R1())
    signer, authority = _authority()
    draft = _draft("server", key, "server" if own_authority else "authority")
    if names:
        draft = draft.add_extension(x509.SubjectAlternativeName(map(_name, names)), False)
    signer = key if own_authority else signer
    origin = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    certificate = draft.add_extension(origin, False).sign(signer, hashes.SHA256())
    contents = {
        "cert.pem": certificate.public_bytes(Encoding.PEM),
        "key.pem": key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
        "ca.pem": authority.public_bytes(Encoding.PEM),
    }
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return [folder / name for name in contents]


def flags(folder, name="127.0.0.1"):
    certificate, key, authority = map(str, issue(folder, name))
    return ["--tls-cert", certificate, "--tls-key", key, "--tls-ca", authority]


@cache
def trusting():
    return ssl.create_default_context(cadata=_authority()[1].public_bytes(Encoding.DER))


@cache
def _authority():
    key = ec.generate_private_key(ec.SECP256R1())
    only_signs_certificates = x509.KeyUsage(*[False] * 5, True, *[False] * 3)
    draft = (
        _draft("authority", key, "authority")
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), True)
        .add_extension(only_signs_certificates, True)
    )
    return key, draft.sign(key, hashes.SHA256())


def _draft(subject, key, issuer):
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string(f"CN={issuer}"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(hours=1),
        not_valid_after=now + timedelta(days=1),
    ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)


def _name(text):
    try:
        return x509.IPAddress(ip_address(text))
    except ValueError:
        return x509.DNSName(text)
