"""What the S3 store says when settings are wrong, and what it does when a server misbehaves."""

import base64
import hashlib
import os
import socket
import ssl
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import Hang, LoseReply, Proxy, S3Error, Scripted, Status, make_certificate, wait_until

CALLS = ["get", "head", "put", "list", "remove"]
CRC32 = "x-amz-checksum-crc32"
OBJECT = {"ETag": '"e"'}


class Caller:
    """Runs tests/unit/store_call."""

    def __init__(self, program, bucket, environment):
        self.program, self.bucket, self.environment = program, bucket, environment

    def start(self, verb, *keys, patience_ms=30_000, wrapper=()):
        command = [
            *wrapper,
            self.program,
            f"s3://{self.bucket}",
            str(patience_ms),
            verb,
            *(keys or ["a", "b"]),
        ]
        return subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE, text=True)

    def __call__(self, *arguments, **options):
        process = self.start(*arguments, **options)
        output = process.communicate()[0]
        assert process.returncode == 0
        return output


def assert_error(output, code, *phrases):
    assert output.startswith(f"{code}: "), output
    assert all(phrase in output for phrase in phrases), output


@pytest.fixture
def front(minio):
    with Proxy(minio) as running:
        yield running


@pytest.fixture
def call(minio, front, tmp_path, pytestconfig):
    build = Path(os.environ.get("AGENTFS_BUILD", pytestconfig.rootpath / "build/test"))
    settings = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "AWS_ENDPOINT_URL": front.endpoint}
    return Caller(
        build / "tests/unit/store_call", minio.new_bucket(), minio.credentials.environment() | settings
    )


@pytest.fixture
def serve(call):
    """Points `call` at a server whose script gives (status, headers, body). Returns the requests it sees."""
    with ExitStack() as stack:

        def start(script, tls=None):
            mock = stack.enter_context(Scripted(script, tls))
            call.environment["AWS_ENDPOINT_URL"] = mock.endpoint
            return mock.seen

        yield start


@pytest.mark.parametrize("verb", CALLS)
@pytest.mark.parametrize(
    ("variable", "phrase"),
    [("AWS_ACCESS_KEY_ID", "access key id is unknown"), ("AWS_SECRET_ACCESS_KEY", "secret key is wrong")],
)
def test_wrong_keys(minio, call, verb, variable, phrase):
    call.environment |= {variable: "hunter2-hunter2", "AWS_ENDPOINT_URL": minio.endpoint}
    output = call(verb)
    assert_error(output, "EACCES", phrase, "from the environment")
    assert "hunter2" not in output


@pytest.mark.parametrize("verb", CALLS)
def test_missing_bucket(minio, call, verb):
    call.bucket = "no-such-bucket"
    call.environment["AWS_ENDPOINT_URL"] = minio.endpoint
    assert_error(call(verb), "ENXIO", "s3://no-such-bucket", "does not exist")


def test_refused_connection(call, front):
    with front.refusing():
        assert_error(call("get", patience_ms=100), "EAGAIN", front.endpoint, "Connection refused")


def test_unresolvable_endpoint(call):
    """In a network namespace with no interface up, so that no name server is asked."""
    call.environment["AWS_ENDPOINT_URL"] = "http://store.invalid"
    output = call("get", patience_ms=0, wrapper=["unshare", "--net"])
    assert_error(output, "EAGAIN", "store.invalid", "cannot resolve")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_server_that_accepts_and_never_reads(call, scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        call.environment["AWS_ENDPOINT_URL"] = f"{scheme}://127.0.0.1:{silent.getsockname()[1]}"
        assert_error(call("put", patience_ms=0), "EAGAIN", "no answer")


def test_a_stalled_request_is_sent_again(call, front):
    front.inject(Hang(), count=1)
    assert call("list", patience_ms=1000) == ""
    assert len(front.traffic()) == 2


def test_abort_ends_a_stalled_request(call, front):
    front.inject(Hang())
    process = call.start("get", patience_ms=600_000)
    wait_until(front.traffic, "the request")
    process.terminate()
    assert_error(process.communicate()[0], "ECANCELED")
    assert len(front.traffic()) == 1


def test_an_upload_is_one_request_with_a_signed_checksum(call, front):
    assert call("put") == ""
    [request] = front.traffic()
    assert "expect" not in request.headers
    assert base64.b64decode(request.headers["content-md5"]) == hashlib.md5(bytes(request.bytes_up)).digest()
    assert "SignedHeaders=content-md5;" in request.headers["authorization"]


def test_removal_falls_back_to_single_keys(minio, call, front):
    for key in "abc":
        minio.client.put(call.bucket, key, b"x")
    front.inject(Status(501, "NotImplemented"), method="POST")
    assert call("remove", "a", "b") == ""
    assert list(minio.client.list(call.bucket)) == ["c"]
    assert front.traffic().by_method == {"POST": 1, "DELETE": 2}


def test_rotated_keys_are_picked_up(call, serve, tmp_path):
    file = tmp_path / "keys"
    file.write_text("[default]\naws_access_key_id = old\naws_secret_access_key = s\n")
    call.environment |= {
        "AWS_SHARED_CREDENTIALS_FILE": str(file),
        "AWS_ACCESS_KEY_ID": "",
        "AWS_SECRET_ACCESS_KEY": "",
    }

    def script(request):
        if "Credential=new/" in request.headers["Authorization"]:
            return 200, OBJECT, "content"
        file.write_text(file.read_text().replace("old", "new"))
        return 400, {}, "<Error><Code>ExpiredToken</Code></Error>"

    seen = serve(script)
    assert call("get") == "content"
    assert len(seen) == 2
    assert seen[0].client_address == seen[1].client_address, "the connection was not kept alive"


def test_the_servers_clock_is_followed(call, serve):
    date = {"Date": "Tue, 01 Jan 2030 00:00:00 GMT"}

    def script(request):
        if request.headers["x-amz-date"].startswith("20300101"):
            return 200, OBJECT | date, "x"
        return 403, date, "<Error><Code>RequestTimeTooSkewed</Code></Error>"

    serve(script)
    assert call("get") == "x"
    assert int(call("now")) // 60_000 == 1893456000 // 60


def page(*names, token=None):
    folders = "".join(f"<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>" for name in names)
    end = (
        f"true</IsTruncated><NextContinuationToken>{token}</NextContinuationToken>"
        if token
        else "false</IsTruncated>"
    )
    return 200, {}, f"<ListBucketResult>{folders}<IsTruncated>{end}</ListBucketResult>"


def ranged(span, body):
    return 206, OBJECT | {"Content-Range": f"bytes {span}"}, body


BAD_ANSWERS = {
    "a web server's 404": ("get", [(404, {}, "<html/>")], "ENXIO", "no S3 bucket"),
    "a web server's 404 to HEAD": ("head", [(404, {}, "<html/>")] * 2, "ENXIO", "no S3 bucket"),
    "a web server's 200": ("put", [(200, {}, "<html/>")], "EPROTO", "no ETag"),
    "another region": (
        "get",
        [(301, {"x-amz-bucket-region": "eu-west-3"}, "")],
        "EPROTO",
        "region to eu-west-3",
    ),
    "control characters": ("get", [(400, {}, "<Error><Message>a\nb</Message></Error>")], "EPROTO", r"a\x0ab"),
    "the range ignored": ("range", [(200, OBJECT, "012")], "EPROTO", "range"),
    "another range": ("range", [ranged("1-3/9", "123")], "EPROTO", "range"),
    "a short range": ("range", [ranged("2-3/9", "23")], "EPROTO", "range"),
    "a long range": ("range", [ranged("2-5/9", "2345")], "EPROTO", "longer"),
    "a huge listing": ("list", [(200, {"Content-Length": 1 << 40}, "<")], "EPROTO", "longer"),
    "a foreign key": ("list", [page("z/")], "EPROTO", "not asked for"),
    "a listing that loops": ("list", [page(token="t")] * 2, "EPROTO", "repeats"),
    "a key not removed": (
        "remove",
        [(200, {}, "<DeleteResult><Error><Code>AccessDenied</Code></Error></DeleteResult>")],
        "EACCES",
        "permissions",
    ),
}


@pytest.mark.parametrize("case", BAD_ANSWERS)
def test_bad_answers_are_errors(call, serve, case):
    verb, answers, code, phrase = BAD_ANSWERS[case]
    seen = serve(lambda _: answers[len(seen) - 1])
    assert_error(call(verb), code, phrase)
    assert len(seen) == len(answers)


def test_a_listing_follows_empty_pages_and_checks_order(call, serve):
    pages = iter([page("a1/", token="1"), page(token="2"), page("a1/", "a3/", token="3"), page("a2/")])
    serve(lambda _: next(pages))
    assert_error(call("list").removeprefix("a1/\na3/\n"), "EPROTO", "in order")


@pytest.mark.parametrize(
    ("address", "bundle", "phrase"),
    [
        ("127.0.0.1", "server.pem", None),
        ("127.0.0.1", None, "certificate is not trusted"),
        ("127.0.0.2", "server.pem", "certificate is not trusted"),
        ("127.0.0.1", "missing.pem", "must name a readable file"),
    ],
)
def test_certificates_are_verified(call, serve, tmp_path, address, bundle, phrase):
    make_certificate(tmp_path / "server.pem", tmp_path / "server.key", address)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    seen = serve(lambda _: (200, OBJECT, "content"), tls)
    if bundle:
        call.environment["AWS_CA_BUNDLE"] = str(tmp_path / bundle)
    if phrase:
        assert_error(call("get"), "EPROTO", phrase, "AWS_CA_BUNDLE")
        assert not seen
    else:
        assert call("get") == "content"


def test_virtual_host_style(call, serve, tmp_path):
    """libcurl sends every name under localhost to the loopback address, without a lookup."""
    seen = serve(lambda _: (200, OBJECT, "content"))
    port = call.environment["AWS_ENDPOINT_URL"].rpartition(":")[2]
    (tmp_path / "config").write_text("[default]\ns3 =\n  addressing_style = virtual\n")
    call.environment |= {
        "AWS_CONFIG_FILE": str(tmp_path / "config"),
        "AWS_ENDPOINT_URL": f"http://localhost:{port}",
    }
    assert call("get", "a b") == "content"
    assert (seen[0].headers["Host"], seen[0].path) == (f"{call.bucket}.localhost:{port}", "/a%20b")


def test_the_buckets_region_is_followed(call, serve):
    refusal = "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-3</Region></Error>"
    pages = iter([page("a1/", token="1"), page("a2/")])
    seen = serve(
        lambda r: next(pages) if "/eu-west-3/s3/" in r.headers["Authorization"] else (400, {}, refusal)
    )
    assert call("list") == "a1/\na2/\n"
    assert len(seen) == 3


@pytest.mark.parametrize("provider", ["oss", "cos"])
def test_a_providers_own_create_only_header(call, serve, provider):
    answers = iter([(200, OBJECT, ""), (409, {}, "<Error><Code>FileAlreadyExists</Code></Error>")])
    seen = serve(lambda _: next(answers))
    call.environment["PROVIDER"] = provider
    assert call("create") == ""
    assert_error(call("create"), "EEXIST")
    assert_error(call("replace", "a", "e"), "EOPNOTSUPP")
    assert [(r.headers[f"x-{provider}-forbid-overwrite"], r.headers["If-None-Match"]) for r in seen] == [
        ("true", None)
    ] * 2


def test_a_server_that_wants_bare_etags(call, serve):
    """As older Ceph does."""
    seen = serve(lambda r: (200 if r.headers["If-Match"] in (None, "e") else 412, OBJECT, ""))
    assert_error(call("replace", "a", "stale"), "ESTALE")
    assert call("replace", "a", "e") == ""
    assert [r.headers["If-Match"] for r in seen] == ['"stale"', None, '"e"', None, "e"]


def test_an_upload_outlives_the_loss_of_its_last_answer(minio, call, front, tmp_path):
    content = os.urandom(9 << 20)
    (tmp_path / "file").write_bytes(content)
    rule = front.inject_if(LoseReply(), lambda r: r.method == "POST" and "uploadId" in r.query, count=1)
    assert call("upload", "a", tmp_path / "file") == ""
    assert rule.hits
    assert minio.client.get(call.bucket, "a") == content
    assert call("class", "a", "REDUCED_REDUNDANCY") == ""
    assert minio.client.head(call.bucket, "a")["Content-Type"] == "text/plain"


def test_an_error_inside_a_200(call, serve):
    serve(lambda _: (200, OBJECT, "<Error><Code>AccessDenied</Code></Error>"))
    assert_error(call("class", "a", "STANDARD_IA"), "EACCES")


def test_versions_are_listed_page_by_page(call, serve):
    def versions(key, end):
        marker = (
            f"<DeleteMarker><Key>{key}</Key><LastModified>2030-01-01T00:00:00Z</LastModified></DeleteMarker>"
        )
        return (
            200,
            {},
            f"<ListVersionsResult><EncodingType>url</EncodingType>{marker}{end}</ListVersionsResult>",
        )

    more = "<IsTruncated>true</IsTruncated><NextKeyMarker>a+1</NextKeyMarker>"
    more += "<NextVersionIdMarker>v</NextVersionIdMarker>"
    seen = serve(lambda r: versions("a2", "") if "key-marker" in r.path else versions("a+1", more))
    assert call("versions") == "a 1\na2\n"
    assert "key-marker=a%201&prefix=a&version-id-marker=v" in seen[1].path


def checksums(requests):
    return [" ".join(name for name in ("content-md5", CRC32) if name in r.headers) for r in requests]


def test_crc32_replaces_md5_once_the_server_has_echoed_it(minio, call, front):
    assert call("puts") == ""
    assert checksums(front.traffic()) == [f"content-md5 {CRC32}", CRC32]
    with pytest.raises(S3Error, match="400"):
        minio.client.put(call.bucket, "a", b"damaged", {CRC32: front.traffic()[1].headers[CRC32]})


@pytest.mark.parametrize(("status", "plain"), [(200, 1), (400, 2), (501, 2)])
def test_md5_stays_if_crc32_is_ignored_or_refused(call, serve, status, plain):
    seen = serve(lambda r: (status if CRC32 in r.headers else 200, OBJECT, ""))
    assert call("puts") == ""
    assert checksums(seen) == [f"content-md5 {CRC32}"] + ["content-md5"] * plain
