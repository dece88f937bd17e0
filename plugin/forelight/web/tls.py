"""The server's certificate: the operator's own, or one that Forelight signs for itself."""

import socket
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from forelight.atomic import PRIVATE, write_atomically
from forelight.config import Config
from forelight.web.settings import Tls
from forelight.web.tokens import beside_database

_VALID = timedelta(days=3650)


def tls_files(config: Config) -> Tls | None:
    if config.web.tls != "self-signed":
        return config.web.tls
    files = Tls(certificate=beside_database(config, ".tls.crt"), key=beside_database(config, ".tls.key"))
    if not (files.certificate.exists() and files.key.exists()):
        sign(files, {"localhost", "127.0.0.1", "::1", socket.gethostname(), str(config.web.host), *config.web.names})
    return files


def sign(files: Tls, hosts: set[str]) -> None:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Forelight")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + _VALID)
        .add_extension(x509.SubjectAlternativeName([_general_name(host) for host in sorted(hosts)]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_atomically(files.key, secret, PRIVATE)
    write_atomically(files.certificate, certificate.public_bytes(pem))


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
