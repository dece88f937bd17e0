"""What a login gives gRPC. The files are checked here, as gRPC would only say that it has no connection."""

from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from forelight.errors import InputError
from forelight.network.logins import Login
from forelight.schema import read_document


class Credentials(NamedTuple):
    authorities: bytes | None
    certificate: bytes | None
    key: bytes | None
    metadata: tuple[tuple[str, str], ...]

    def __repr__(self) -> str:
        return "Credentials(...)"


def credentials_of(login: Login, password: str | None) -> Credentials:
    if login.jump_host:
        raise InputError("gNMI does not go through a jump host: give the device a login without one")
    tls, metadata = login.tls, (("username", login.user), *([("password", password)] if password else []))
    for name, text in metadata:
        if not (text.isascii() and text.isprintable()):
            raise InputError(f"gNMI takes a {name} only in printable ASCII")
    authorities = _pem(_certificates(tls.ca_file)) if tls.ca_file else None
    if not (tls.certificate_file and tls.key_file):
        return Credentials(authorities, None, None, metadata)
    chain, content = _certificates(tls.certificate_file), read_document(tls.key_file)
    passphrase = login.passphrase() if b"ENCRYPTED" in content else None
    try:
        key = serialization.load_pem_private_key(content, passphrase.encode() if passphrase else None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        source = login.passphrase_file or login.passphrase_env
        problem = f"cannot be unlocked with {source}" if b"ENCRYPTED" in content else "is no private key in PEM"
        raise InputError(f"{tls.key_file} {problem}") from None
    if key.public_key() != chain[0].public_key():
        raise InputError(f"{tls.key_file} is not the key of {tls.certificate_file}")
    if passphrase and passphrase == password:
        metadata = metadata[:1]
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return Credentials(authorities, _pem(chain), secret, metadata)


def _certificates(file: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(read_document(file))
    except ValueError:
        raise InputError(f"{file} holds no certificate in PEM") from None


def _pem(certificates: list[x509.Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(Encoding.PEM) for certificate in certificates)
