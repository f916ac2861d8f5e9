"""The Helm chart before a real kube-apiserver. `make check-chart` runs this; scripts/test does not."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cluster import running_cluster

CHART = Path(__file__).parents[2] / "packaging/helm/agentfs"
ROLE = {"secret": "", "roleArn": "arn:aws:iam::123456789012:role/test"}
REQUIRED = {
    "images": {"agentfs": "registry.test/agentfs:1", "agent": "registry.test/agent:1"},
    "store": {"url": "s3://bucket/prefix"},
    "credentials": {"secret": "keys"},
    "networkPolicy": {"store": [{"to": [{"ipBlock": {"cidr": "192.0.2.0/24"}}], "ports": [{"port": 443}]}]},
}
TASK = {"task": {"session": "Job_1.a", "from": "base@3", "id": "7"}}
VARIANTS = {
    "defaults": {},
    "task": TASK,
    "role": {**TASK, "credentials": ROLE, "sweeper": {"enabled": True, "credentials": ROLE}},
    "everything": {
        **TASK,
        "images": {"pullSecrets": ["registry"]},
        "store": {"endpoint": "https://s3.test", "region": "eu-west-1", "env": {"AWS_PROFILE": "lab"}},
        "agent": {"env": {"HOME": "/workspace/current", "https_proxy": ""}},
        "mount": {"quota": "10Gi"},
        "nodeSelector": {"pool": "agents"},
        "tolerations": [{"key": "agents", "operator": "Exists"}],
        "runtimeClassName": "other",
        "proxy": {"allow": ["pypi", "*.a.test"], "deny": ["b.a.test"], "denyAddresses": ["10.0.0.0/8"]},
        "networkPolicy": {"dns": False},
        "metrics": {"enabled": True},
        "sweeper": {"enabled": True, "dryRun": True, "args": ["--thorough"], "credentials": {"secret": "s"}},
    },
    "least": {
        "task": {"session": "1", "name": "1", "deadlineSeconds": 2592000},
        "images": {"prePull": False},
        "warmPool": {"size": 0},
        "node": {"janitor": False},
        "proxy": {"enabled": False},
        "networkPolicy": {"enabled": False},
    },
    "offline": {"task": {"session": "A" * 128}, "proxy": {"enabled": False}},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        kind = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "test"}
        for name in ("gvisor", "other"):
            cluster.create(json.dumps({**kind, "metadata": {"name": name}}))
        yield cluster


def helm(cluster, verb, values, release="test", check=True):
    merged = {key: REQUIRED[key] | values.get(key, {}) for key in REQUIRED}
    return cluster.run(
        "helm", verb, release, CHART, "--values=-", stdin=json.dumps(values | merged), check=check
    )


def accepted(cluster, values):
    """The chart's objects by kind and name, after a dry run."""
    manifests = helm(cluster, "template", values).stdout
    objects = cluster.create(manifests, "--dry-run=server")
    return {(item["kind"], item["metadata"]["name"]): item for item in objects}


def pod_of(item):
    """A workload's pod, or None. The server admits a pod more strictly than a template."""
    if item["kind"] == "Pod":
        return item
    template = item.get("spec", {}).get("jobTemplate", item).get("spec", {}).get("template")
    return template and {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": template["metadata"] | {"name": item["metadata"]["name"]},
        "spec": template["spec"],
    }


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("mode", ["sidecar", "node"])
def test_the_server_accepts(cluster, mode, variant):
    values = VARIANTS[variant] | {"mode": mode}
    if mode == "node" and "runtimeClassName" in values:
        values["runtimeClassName"] = "gvisor"
    objects = accepted(cluster, values)
    pods = list(filter(None, map(pod_of, objects.values())))
    assert pods
    for pod in pods:
        spec = pod["spec"]
        assert "serviceAccountName" not in spec or ("ServiceAccount", spec["serviceAccountName"]) in objects
        assert not spec["automountServiceAccountToken"]
        if pod["metadata"]["labels"]["app.kubernetes.io/component"] != "agent":
            continue
        (helper,), (agent,) = spec["initContainers"], spec["containers"]
        for container in [agent] if mode == "sidecar" else [agent, helper]:
            assert "AWS_" not in json.dumps(container) and "envFrom" not in container
            assert {mount["name"] for mount in container["volumeMounts"]} <= {"workspace", "tmp"}
            assert container["securityContext"]["capabilities"] == {"drop": ["ALL"]}
            assert container["securityContext"]["readOnlyRootFilesystem"]
        assert agent["securityContext"]["runAsUser"] == 1000
        assert helper.get("restartPolicy") == ("Always" if mode == "sidecar" else None)
        fenced = mode == "sidecar" and ("NetworkPolicy", "test-agent") in objects
        relayed = fenced and ("Service", "test-proxy") in objects
        assert ("--fence" in helper["command"]) == fenced and not spec.get("hostNetwork")
        assert any(word.startswith("--proxy=") for word in helper["command"]) == relayed
        assert ({"name": "HTTPS_PROXY", "value": "http://127.0.0.1:3128"} in agent["env"]) == relayed
        if pod["metadata"]["labels"]["agentfs/state"] == "warm":
            cluster.create(json.dumps(pod), "--dry-run=server")


def test_the_server_refuses_an_unknown_field(cluster):
    manifests = helm(cluster, "template", {}).stdout.replace("startupProbe", "startProbe")
    with pytest.raises(AssertionError, match="unknown field"):
        cluster.create(manifests, "--dry-run=server")


def test_the_defaults_sweep_nothing_and_allow_nothing(cluster):
    objects = accepted(cluster, {})
    assert "CronJob" not in {kind for kind, _ in objects}
    assert objects["Deployment", "test-warm"]["spec"]["replicas"] == 10
    (proxy,) = pod_of(objects["Deployment", "test-proxy"])["spec"]["containers"]
    assert proxy["command"] == ["agentfs", "proxy", "--listen=0.0.0.0:3128"]
    policy = objects["NetworkPolicy", "test-agent"]["spec"]
    assert "ingress" not in policy and all(rule["to"] for rule in policy["egress"])


@pytest.mark.parametrize("text", ["no", "010", 'a"\n- b: {{ c }} #\\', "$(AWS_SECRET_ACCESS_KEY)", "é\t<&>"])
def test_values_stay_text(cluster, text):
    values = {"task": {"session": "s", "name": "s", "id": text}, "agent": {"env": {"Y": text}}}
    spec = accepted(cluster, values)["Pod", "s"]["spec"]
    escaped = text.replace("$", "$$")  # the kubelet undoes this
    assert f"--task={escaped}" in spec["initContainers"][0]["command"]
    assert {"name": "Y", "value": escaped} in spec["containers"][0]["env"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"store": {"url": ""}}, "set store.url"),
        ({"store": {"url": "/srv/store"}}, "/store/url"),
        ({"images": {"agent": ""}}, "set images.agent"),
        ({"credentials": {"secret": ""}}, "set either credentials.secret"),
        ({"sweeper": {"enabled": True}}, "set either sweeper.credentials.secret"),
        ({"sweeper": {"enabled": "false"}}, "/sweeper/enabled"),
        ({"task": {"session": "../a"}}, "/task/session"),
        ({"task": {"sesion": "a"}}, "sesion"),
        ({"hostNetwork": True}, "hostNetwork"),
        ({"runtimeClassName": "gvisor"}, "set mode=node"),
        ({"networkPolicy": {"store": []}}, "set networkPolicy.store"),
        ({"networkPolicy": {"store": [{"ports": [{"port": 443}]}]}}, "every address"),
    ],
)
def test_wrong_values_are_refused(cluster, values, message):
    result = helm(cluster, "template", values, check=False)
    assert result.returncode and message in result.stderr


def test_a_release_installs_and_a_claim_gives_a_warm_pod_its_deadline(cluster):
    helm(cluster, "install", TASK, release="live")
    pool = json.loads(cluster.run("kubectl", "get", "deployment/live-warm", "--output=json").stdout)
    pod = pod_of(pool)
    pod["metadata"]["finalizers"] = ["agentfs.test/keep"]
    cluster.create(json.dumps(pod))
    claim = [CHART.parent / "claim", "live", "job"]
    assert "no warm pod is ready" in cluster.run(*claim, check=False).stderr

    started = (datetime.now(UTC) - timedelta(hours=1)).strftime("%FT%TZ")
    status = json.dumps(
        {"status": {"startTime": started, "conditions": [{"type": "Ready", "status": "True"}]}}
    )
    cluster.run("kubectl", "patch", "pod/live-warm", "--subresource=status", "--patch", status)
    # With no kubelet the attaching fails, and the pod is given up.
    assert "could not attach job" in cluster.run(*claim, check=False).stderr
    taken = json.loads(cluster.run("kubectl", "get", "pod/live-warm", "--output=json").stdout)
    assert taken["metadata"]["labels"]["agentfs/state"] == "task"
    assert taken["metadata"]["deletionTimestamp"]
    assert 3960 <= taken["spec"]["activeDeadlineSeconds"] < 4080
