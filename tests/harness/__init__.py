"""What the end-to-end tests and the benchmark share: S3 servers, an S3 client and a proxy."""

from .faults import Fault, Hang, LoseReply, Reset, Rule, Status, StripHeader, Truncate
from .minio import Minio
from .process import free_port, stop, wait_until
from .proxy import Proxy
from .s3 import Client, S3Error
from .scripted import Scripted
from .seaweed import Seaweed
from .server import Server, make_certificate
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
    "Scripted",
    "Seaweed",
    "Server",
    "Status",
    "StripHeader",
    "Traffic",
    "Truncate",
    "free_port",
    "make_certificate",
    "stop",
    "wait_until",
]
