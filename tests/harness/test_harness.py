"""Other tests lean on the proxy's counts and faults, so each is shown to do what it says."""

import dataclasses
import http.client
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from . import (
    Hang,
    LoseReply,
    Minio,
    Proxy,
    Reset,
    S3Error,
    Status,
    StripHeader,
    Truncate,
    wait_until,
)

CREATE = {"If-None-Match": "*"}
LARGE = os.urandom(9_000_001)


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(minio):
    return minio.new_bucket()


@pytest.fixture
def proxy(minio):
    with Proxy(minio) as running:
        yield running


def status_of(call, *arguments):
    try:
        call(*arguments)
    except S3Error as error:
        return error.status
    return 200


@pytest.mark.parametrize("body", [b"", b"small", LARGE], ids=len)
def test_bodies_pass_and_are_counted(proxy, bucket, body):
    proxy.client.put(bucket, "a b/é+", body, {"Expect": "100-continue"})
    assert proxy.client.get(bucket, "a b/é+") == body
    traffic = proxy.take_traffic()
    assert [(r.method, r.key, r.status) for r in traffic] == [
        ("PUT", "a b/é+", 200),
        ("GET", "a b/é+", 200),
    ]
    assert (traffic.bytes_up, traffic.bytes_down) == (len(body), len(body))
    assert not proxy.traffic()


def test_listing_spans_pages(proxy, minio, bucket):
    keys = [f"k/{number:04}" for number in range(1001)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: minio.client.put(bucket, key, b"x"), keys))
    assert proxy.client.list(bucket, "k/") == dict.fromkeys(keys, 1)
    assert proxy.traffic().by_method == {"GET": 2}


def test_early_refusal_reaches_the_client(proxy, bucket):
    proxy.client.put(bucket, "key", b"first")
    assert status_of(proxy.client.put, bucket, "key", LARGE * 4, CREATE) == 412


def test_rule_limits(proxy, bucket):
    rule = proxy.inject(Status(403, "ExpiredToken"), method="PUT", key="log/", skip=1, count=2)
    keys = ["log/1", "pack", "log/2", "log/3", "log/4"]
    statuses = [status_of(proxy.client.put, bucket, key, LARGE) for key in keys]
    assert statuses == [200, 200, 403, 403, 200]
    assert rule.hits == 2
    assert list(proxy.client.list(bucket)) == ["log/1", "log/4", "pack"]


def test_percentage(proxy, bucket):
    with proxy.inject(Status(), percent=30) as rule:
        statuses = [status_of(proxy.client.list, bucket) for _ in range(100)]
    assert 15 < statuses.count(503) == rule.hits < 45


@pytest.mark.parametrize(("fault", "stored"), [(Reset(), {}), (LoseReply(), {"key": 1})])
def test_broken_connection(proxy, bucket, fault, stored):
    with proxy.inject(fault), pytest.raises(ConnectionError):
        proxy.client.put(bucket, "key", b"x")
    assert proxy.client.list(bucket) == stored


def test_hang(proxy, bucket):
    with proxy.inject(Hang()), pytest.raises(TimeoutError):
        dataclasses.replace(proxy.client, timeout_s=0.2).put(bucket, "key", b"x")
    wait_until(lambda: proxy.traffic()[0].finished_at, "the hung request to end")
    assert proxy.client.list(bucket) == {}


@pytest.mark.parametrize("body", [b"small!", LARGE], ids=len)
def test_truncate(proxy, bucket, body):
    proxy.client.put(bucket, "key", body)
    with proxy.inject(Truncate()), pytest.raises(http.client.IncompleteRead) as caught:
        proxy.client.get(bucket, "key")
    assert caught.value.partial == body[: len(body) // 2]


def test_strip_a_signed_header(proxy, bucket):
    proxy.client.put(bucket, "key", b"first")
    with proxy.inject(StripHeader("If-None-Match")):
        proxy.client.put(bucket, "key", b"second", CREATE)
    assert proxy.client.get(bucket, "key") == b"second"


def test_refusing(proxy, bucket):
    with proxy.refusing(), pytest.raises(ConnectionRefusedError):
        proxy.client.list(bucket)
    assert proxy.client.list(bucket) == {}
