"""Builds images for --image."""

import functools
import gzip
import hashlib
import io
import json
import re
import subprocess
import tarfile
from pathlib import Path


def tar(entries):
    """An entry is a name with bytes, or with a type and a link's target."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in entries.items():
            info = tarfile.TarInfo(name)
            info.mode = 0o4755
            if isinstance(content, bytes):
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content))
            else:
                info.type, info.linkname = content
                archive.addfile(info)
    return buffer.getvalue()


def link(target):
    return tarfile.SYMTYPE, str(target)


@functools.cache
def shell():
    """The smallest root that runs a script."""
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/sh"], text=True))
    return {path[1:]: Path(path).read_bytes() for path in ["/bin/sh", *libraries]}


def docker_save(layers, config, copies=1):
    blobs = {f"{number}/layer.tar": layer for number, layer in enumerate(layers)}
    manifest = [{"Config": "config.json", "Layers": list(blobs)}] * copies
    documents = {"config.json": config, "manifest.json": manifest}
    return tar(blobs | {name: json.dumps(document).encode() for name, document in documents.items()})


def oci_archive(layers, config):
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def blob(content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        digest = hashlib.sha256(data).hexdigest()
        files[f"blobs/sha256/{digest}"] = data
        return {"digest": f"sha256:{digest}", "size": len(data)}

    manifest = blob({"config": blob(config), "layers": [blob(gzip.compress(layer, 1)) for layer in layers]})
    attestation = blob({"layers": []}) | {"platform": {"architecture": "unknown"}}
    files["index.json"] = json.dumps({"manifests": [blob({"manifests": [attestation, manifest]})]}).encode()
    return tar(files)


def save(host, content):
    path = host.home / "image,1:a.tar"
    path.write_bytes(content)
    return path
