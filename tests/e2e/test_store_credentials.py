"""Each source of credentials, against a mock on loopback, and their renewal under a mount."""

import hashlib
import json
import time
from datetime import UTC, datetime
from urllib.parse import parse_qsl

import pytest

from harness import Credentials, Scripted, Status, wait_until

KEYS = {"AccessKeyId": "temporary", "SecretAccessKey": "hunter2-secret", "Expiration": "2099-01-01T00:00:00Z"}
TOKEN = "hunter2-token"
ROLE = "arn:aws:iam::1:role/a+b"
EMPTY_LISTING = 200, {}, "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"


def container_keys(_=None):
    return 200, {}, json.dumps(KEYS | {"Token": TOKEN})


def sts_keys(_):
    fields = "".join(f"<{name}>{text}</{name}>" for name, text in (KEYS | {"SessionToken": TOKEN}).items())
    return 200, {}, f"<Response><Result><Credentials>{fields}</Credentials></Result></Response>"


def assert_signed(request, credentials, service="s3"):
    names = request.headers["Authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    headers = {name: request.headers[name] for name in names}
    payload = hashlib.sha256(request.body).hexdigest()
    expected = credentials.authorization(request.command, request.path, headers, service, payload)
    assert request.headers["Authorization"] == expected


class Client:
    """Runs agentfs ls, with one mock as the store and another as every service."""

    def __init__(self, rig, store, service):
        self.store, self.service = store, service
        self.host = rig.host(
            {
                "AGENTFS_STORE": "s3://bucket",
                "AWS_ENDPOINT_URL_S3": store.endpoint,
                "AWS_ENDPOINT_URL_STS": service.endpoint,
                "AWS_EC2_METADATA_SERVICE_ENDPOINT": service.endpoint,
                "AWS_EC2_METADATA_DISABLED": None,
            }
        )

    def write(self, name, text):
        path = self.host.home / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    def run(self, *options, status=0, **env):
        result = self.host.run("agentfs", "ls", *options, env=env, status=status, cwd=self.host.home)
        assert "hunter2" not in result.stdout + result.stderr
        return result.stderr

    def assert_gets_keys(self, *options, **env):
        self.run(*options, **env)
        assert_signed(self.store.seen[-1], Credentials(KEYS["AccessKeyId"], KEYS["SecretAccessKey"]))
        assert self.store.seen[-1].headers["x-amz-security-token"] == TOKEN


@pytest.fixture
def client(rig):
    with Scripted(lambda _: EMPTY_LISTING) as store, Scripted(container_keys) as service:
        yield Client(rig, store, service)


def form_of(request):
    return dict(parse_qsl(request.body.decode()))


def test_a_chain_of_roles(client):
    client.service.script = sts_keys
    client.write(
        ".aws/config",
        f"[profile last]\nrole_arn = {ROLE}\nsource_profile = first\nexternal_id = a&b\n"
        "[profile first]\nrole_arn = first\nsource_profile = base\n"
        "[profile base]\naws_access_key_id = id\naws_secret_access_key = secret\n",
    )
    client.assert_gets_keys("--profile", "last")
    first, last = client.service.seen
    assert_signed(first, Credentials("id", "secret"), "sts")
    assert_signed(last, Credentials(KEYS["AccessKeyId"], KEYS["SecretAccessKey"]), "sts")
    assert last.headers["x-amz-security-token"] == TOKEN
    assert form_of(last).items() >= {"Action": "AssumeRole", "RoleArn": ROLE, "ExternalId": "a&b"}.items()


def test_a_role_is_assumed_despite_a_wrong_clock(client):
    refusal = 403, {"Date": "Tue, 01 Jan 2030 00:00:00 GMT"}, "<Error><Code>RequestExpired</Code></Error>"
    client.service.script = lambda r: (
        sts_keys(r) if r.headers["x-amz-date"] == "20300101T000000Z" else refusal
    )
    client.write(
        ".aws/config",
        "[default]\nrole_arn=r\nsource_profile=default\naws_access_key_id=i\naws_secret_access_key=s",
    )
    client.assert_gets_keys()


def test_web_identity(client):
    client.service.script = sts_keys
    client.write("token", "hunter2+jwt\r\n")
    env = {"AWS_WEB_IDENTITY_TOKEN_FILE": "token", "AWS_ROLE_ARN": ROLE}
    client.assert_gets_keys(**env)
    [request] = client.service.seen
    assert "Authorization" not in request.headers
    assert (
        form_of(request).items()
        >= {"Action": "AssumeRoleWithWebIdentity", "WebIdentityToken": "hunter2+jwt"}.items()
    )

    client.service.script = lambda _: (
        400,
        {},
        "<Error><Code>InvalidIdentityToken</Code><Message>hunter2</Message></Error>",
    )
    assert "InvalidIdentityToken" in client.run(status=1, **env)


def test_credential_process(client):
    keys = client.write("my keys", json.dumps(KEYS | {"Version": 1, "SessionToken": TOKEN}))
    client.write(".aws/config", f'[default]\ncredential_process = cat "{keys}"\n')
    client.assert_gets_keys()


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("sh -c 'echo hunter2; echo hunter2 >&2; exit 3'", "status 3"),
        ("echo hunter2", "JSON object"),
        ("echo {}", "Version"),
        ("yes hunter2", "64 KiB"),
        ("no-such-program hunter2", "no-such-program"),
    ],
)
def test_a_failing_process(client, command, phrase):
    client.write(".aws/config", f"[default]\ncredential_process = {command}\n")
    assert phrase in client.run(status=1)
    assert not client.store.seen


def test_container_credentials(client):
    answers = iter([(503, {}, ""), container_keys()])
    client.service.script = lambda _: next(answers)
    client.assert_gets_keys(
        AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{client.service.endpoint}/v1",
        AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=client.write("token", "hunter2-pod\n"),
    )
    assert [(r.path, r.headers["Authorization"]) for r in client.service.seen] == [("/v1", "hunter2-pod")] * 2


def test_instance_metadata_only_when_asked_for(client):
    roles = "/latest/meta-data/iam/security-credentials/"
    answers = {
        ("PUT", "/latest/api/token", None): (200, {}, "hunter2-imds"),
        ("GET", roles, "hunter2-imds"): (200, {}, "web\n"),
        ("GET", f"{roles}web", "hunter2-imds"): container_keys(),
    }
    client.service.script = lambda r: answers[r.command, r.path, r.headers["x-aws-ec2-metadata-token"]]
    assert "instance_metadata=on" in client.run(status=1)
    assert "forbids" in client.run("--instance-metadata=on", status=1, AWS_EC2_METADATA_DISABLED="true")
    assert not client.service.seen
    client.assert_gets_keys("--instance-metadata=on")


def test_a_token_that_expires_under_a_mount(rig, minio, proxy, s3_store):
    """MinIO issues the tokens. The proxy expires them, since MinIO's last at least 15 minutes."""
    issued, is_down = [], False

    def issue(_):
        if is_down:
            return 500, {}, ""
        issued.append(minio.temporary_keys())
        expiration = datetime.fromtimestamp(time.time() + 2, UTC).isoformat()
        return 200, {}, json.dumps(issued[-1] | {"Expiration": expiration})

    def expire_all():
        tokens = {keys["Token"] for keys in issued}
        return proxy.inject_if(
            Status(400, "ExpiredToken"), lambda r: r.headers["x-amz-security-token"] in tokens
        )

    with Scripted(issue) as service:
        store = {"AGENTFS_STORE": s3_store["AGENTFS_STORE"], "AWS_ENDPOINT_URL": proxy.endpoint}
        host = rig.host(store | {"AWS_CONTAINER_CREDENTIALS_FULL_URI": service.endpoint})
        mount = host.mount()
        mount.sh("seq 1000 >before; sync before")
        expire_all()
        mount.sh("seq 2000 >after; sync after")

        is_down = True
        expire_all()
        asked = len(service.seen)
        writer = host.start("sh", "-c", "seq 3000 >during; sync during", cwd=mount.path)
        wait_until(lambda: len(service.seen) > asked + 1, "attempts to renew")
        is_down = False
        assert writer.wait() == 0

        assert mount.from_another_host().sh("cat before after during | wc -l") == "6000\n"
        rig.unmount_all()
    logs = "".join(log.read_text() for log in host.state.rglob("*.log"))
    assert logs
    assert not any(keys[name] in logs for keys in issued for name in ("SecretAccessKey", "Token"))


def test_a_daemon_runs_its_process_again_before_the_keys_expire(rig, minio, s3_store):
    host = rig.host({name: s3_store[name] for name in ("AGENTFS_STORE", "AWS_ENDPOINT_URL")})
    (host.home / ".aws").mkdir()
    (host.home / ".aws/config").write_text(f"[default]\ncredential_process = cat {host.home}/keys\n")

    def issue(lifetime_s):
        keys = minio.temporary_keys()
        expiration = datetime.fromtimestamp(time.time() + lifetime_s, UTC).isoformat()
        (host.home / "keys").write_text(
            json.dumps(keys | {"Version": 1, "SessionToken": keys["Token"], "Expiration": expiration})
        )

    def is_renewed():
        mount.sh("date +%N >>file; sync file")
        (own,) = (entry for entry in host.json("status")["mounts"] if entry["mount_point"] == str(mount.path))
        return own["credentials_expire_in_ms"] > 60_000

    issue(5)
    mount = host.mount()
    assert not is_renewed()
    issue(3600)
    wait_until(is_renewed, "new keys", every_s=0.2)
    mount.assert_survives_remount()
