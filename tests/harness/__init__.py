"""What the end-to-end tests and the benchmark share: MinIO, an S3 client and a proxy."""

from .faults import Fault, Hang, LoseReply, Reset, Rule, Status, StripHeader, Truncate
from .minio import Minio
from .process import free_port, stop, wait_until
from .proxy import Proxy
from .s3 import Client, S3Error
from .sigv4 import Credentials
from .traffic import Request, Traffic

__all__ = [
    "Client",
    "Credentials",
    "Fault",
    "Hang",
    "LoseReply",
    "Minio",
    "Proxy",
    "Request",
    "Reset",
    "Rule",
    "S3Error",
    "Status",
    "StripHeader",
    "Traffic",
    "Truncate",
    "free_port",
    "stop",
    "wait_until",
]
