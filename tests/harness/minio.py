"""A real MinIO."""

import base64
import secrets
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode
from xml.etree import ElementTree

from .process import LOOPBACK
from .server import Server, make_certificate


class Minio(Server):
    KMS_KEY = "test-key"

    def __init__(self, directory: Path, *, tls: bool = False) -> None:
        certificates = directory / "certs"
        certificates.mkdir(parents=True, exist_ok=True)
        certificate = certificates / "public.crt" if tls else None
        if certificate:
            make_certificate(certificate, certificates / "private.key")
        super().__init__(directory, certificate)
        variables = {
            "MINIO_ROOT_USER": self.credentials.access_key,
            "MINIO_ROOT_PASSWORD": self.credentials.secret_key,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        if tls:  # encryption at rest needs it
            key = base64.b64encode(secrets.token_bytes(32)).decode()
            variables["MINIO_KMS_SECRET_KEY"] = f"{self.KMS_KEY}:{key}"
        options = ["--address", f"{LOOPBACK}:{self.port}", "--certs-dir", str(certificates)]
        self._start("minio", ["server", *options, str(self.data)], variables)

    def temporary_keys(self, policy: str | None = None) -> dict[str, str]:
        """From MinIO's own STS, under the names that a container's credential service uses."""
        form = {"content-type": "application/x-www-form-urlencoded"}
        fields = {"Action": "AssumeRole", "Version": "2011-06-15", **({"Policy": policy} if policy else {})}
        answer = replace(self.client, service="sts").request("POST", "/", urlencode(fields).encode(), form)
        document = ElementTree.fromstring(answer)
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
        return {name.removeprefix("Session"): document.findtext(f".//{{*}}{name}", "") for name in names}
