"""agentfs doctor."""

import base64
import hashlib
import json

import pytest

from harness import Scripted, Status, StripHeader
from linux import STRANGER

CHECKS = ("access", "conditional_writes", "clock", "versioning", "expiry_rules")
EXPIRE = "<Expiration><Days>7</Days></Expiration>"


def doctor(host, *options, status=0):
    """Gives each check that is not ok, as "status: message"."""
    report = json.loads(host.run("agentfs", "doctor", "--json", *options, status=status).stdout)
    assert report["ok"] == (status == 0)
    checks = {check["name"]: check for check in report["checks"]}
    return {
        name: "{status}: {message}".format(**checks[name])
        for name in CHECKS
        if checks[name]["status"] != "ok"
    }


def bucket_of(host):
    return host.env["AGENTFS_STORE"].split("/")[2]


def lifecycle(rule, status="Enabled"):
    inside = f"<ID>mine</ID><Status>{status}</Status>{rule}"
    return f"<LifecycleConfiguration><Rule>{inside}</Rule></LifecycleConfiguration>"


def set_rule(minio, host, rule, status="Enabled"):
    body = lifecycle(rule, status).encode()
    checksum = {"Content-MD5": base64.b64encode(hashlib.md5(body).digest()).decode()}
    minio.client.request("PUT", f"/{bucket_of(host)}?lifecycle", body, checksum)


def test_healthy_stores(host, proxied_host, minio):
    assert doctor(host) == doctor(proxied_host) == {}
    assert not minio.client.list(bucket_of(proxied_host))
    assert "ok       conditional_writes" in host.run("agentfs", "doctor").stdout


def test_a_missing_permission(proxied_host, proxy):
    proxy.inject(Status(403, "AccessDenied"), method="DELETE")
    findings = doctor(proxied_host, status=1)
    assert findings.pop("access").startswith("failed: remove")
    assert set(findings.values()) == {"skipped: needs access"}


def test_ignored_conditions(proxied_host, proxy):
    with proxy.inject(StripHeader("If-None-Match")):
        assert "single_writer" in doctor(proxied_host, status=1)["conditional_writes"]
        assert doctor(proxied_host, "--single-writer")["conditional_writes"].startswith("warning")
    with proxy.inject(StripHeader("If-Match")):
        assert "If-Match is not" in doctor(proxied_host)["conditional_writes"]


def test_settings_that_cannot_be_read(proxied_host, proxy):
    proxy.inject_if(Status(403, "AccessDenied"), lambda r: r.query in ("lifecycle=", "versioning="))
    findings = doctor(proxied_host)
    assert list(findings) == ["versioning", "expiry_rules"]
    assert all(text.startswith("warning: not checked") for text in findings.values())


def test_versioning(rig, minio):
    host = rig.host(minio.environment() | {"AGENTFS_STORE": f"s3://{minio.new_bucket(versioned=True)}"})
    assert "noncurrent" in doctor(host)["versioning"]
    set_rule(
        minio,
        host,
        "<Filter/><NoncurrentVersionExpiration><NoncurrentDays>1</NoncurrentDays></NoncurrentVersionExpiration>",
    )
    assert doctor(host) == {}


@pytest.mark.parametrize(
    ("scope", "status", "verdict"),
    [
        ("<Filter/>", "Enabled", "failed"),
        ("<Filter/>", "Disabled", None),
        ("<Prefix>pre</Prefix>", "Enabled", "failed"),
        ("<Filter><Prefix>prefix/_agentfs/sessions/a/</Prefix></Filter>", "Enabled", "failed"),
        ("<Filter><Prefix>prefix/work/output/</Prefix></Filter>", "Enabled", "warning"),
        ("<Filter><Prefix>prefix2/</Prefix></Filter>", "Enabled", None),
        ("<Filter><Tag><Key>k</Key><Value>v</Value></Tag></Filter>", "Enabled", None),
    ],
)
def test_expiry_rules(proxied_host, minio, scope, status, verdict):
    set_rule(minio, proxied_host, scope + EXPIRE, status)
    finding = doctor(proxied_host, status=int(verdict == "failed")).get("expiry_rules")
    assert finding.startswith(f"{verdict}: rule 'mine' deletes") if verdict else finding is None


def test_an_archiving_rule_and_a_wrong_clock(rig, minio):
    """On a mock, since MinIO has no archive and shares this host's clock."""
    moves = "".join(
        f"<Transition><StorageClass>{name}</StorageClass></Transition>" for name in ("GLACIER_IR", "GLACIER")
    )
    headers = {"ETag": '"e"', "Date": "Tue, 01 Jan 2030 00:00:00 GMT"}

    def script(request):
        key = server.seen[0].body.decode()
        answers = {
            "lifecycle=": lifecycle(moves),
            "versioning=": "<VersioningConfiguration/>",
            "list-type=": f"<ListBucketResult><CommonPrefixes><Prefix>{key}</Prefix></CommonPrefixes>"
            "<IsTruncated>false</IsTruncated></ListBucketResult>",
        }
        return 200, headers, next((body for mark, body in answers.items() if mark in request.path), key)

    with Scripted(script) as server:
        host = rig.host(
            minio.environment() | {"AGENTFS_STORE": "s3://b", "AWS_ENDPOINT_URL": server.endpoint}
        )
        findings = doctor(host, status=1)
    assert "failed: rule 'mine' moves objects that live sessions need to GLACIER," in findings["expiry_rules"]
    assert "behind the store" in findings["clock"]


def host_checks(host, **options):
    report = json.loads(host.run("agentfs", "doctor", "--json", **options).stdout)
    return {check["name"]: "{status}: {message}".format(**check) for check in report["checks"]}


def test_a_host_fit_for_sandboxes(host):
    checks = host_checks(host)
    for name in ("fuse", "kernel", "runtime", "cgroups", "user_namespaces", "local_cache"):
        assert checks[name].startswith("ok: ")


def test_what_sandboxes_lack_is_a_warning(host):
    config = host.home / ".config/agentfs/agentfs.conf"
    config.parent.mkdir(parents=True)
    config.write_text("[sandbox]\nruntime = absent\npids_limit = 1000000\n")
    checks = host_checks(host)
    assert checks["runtime"].startswith("warning: no sandboxes")
    assert checks["pid_max"].startswith("warning: 200 sandboxes of 1000000 processes")


def test_an_ordinary_user_is_told_what_to_ask_for(user_host):
    checks = host_checks(user_host(STRANGER))
    assert checks["fuse"].startswith("ok: ")
    assert checks["cgroups"].startswith("warning: no sandboxes")
    assert checks["user_namespaces"].startswith("warning: no sandboxes")
