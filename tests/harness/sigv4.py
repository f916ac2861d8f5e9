"""Signature Version 4, for requests whose target is already percent-encoded."""

import hashlib
import hmac
from collections.abc import Mapping
from dataclasses import dataclass

REGION = "us-east-1"


@dataclass(frozen=True)
class Credentials:
    access_key: str
    secret_key: str

    def environment(self) -> dict[str, str]:
        return {
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def authorization(
        self, method: str, target: str, headers: Mapping[str, str], service: str = "s3", payload: str = ""
    ) -> str:
        """Signs all of headers: lower-case names, with x-amz-date. payload: the body's hash."""
        path, _, query = target.partition("?")
        parameters = sorted(item.partition("=") for item in query.split("&") if item)
        signed = ";".join(sorted(headers))
        canonical = [
            method,
            path,
            "&".join(f"{name}={value}" for name, _, value in parameters),
            "".join(f"{name}:{value}\n" for name, value in sorted(headers.items())),
            signed,
            headers.get("x-amz-content-sha256", payload),
        ]
        digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
        date = headers["x-amz-date"]
        scope = f"{date[:8]}/{REGION}/{service}/aws4_request"
        key = f"AWS4{self.secret_key}".encode()
        for text in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{date}\n{scope}\n{digest}"):
            key = hmac.digest(key, text.encode(), "sha256")
        return (
            f"AWS4-HMAC-SHA256 Credential={self.access_key}/{scope}, "
            f"SignedHeaders={signed}, Signature={key.hex()}"
        )
