"""The code_runner tool, through `agentfs serve`."""

import contextlib
import http.server
import json
import shutil
import subprocess

import pytest

import internet
from rig import make_directory
from sandboxes import RUNTIMES

TOTAL = """
import csv, os
total = sum(int(row["n"]) for row in csv.DictReader(open(os.environ["INPUT_PATH"])))
print(total, file=open(os.environ["OUTPUT_PATH"], "w"))
"""
WRITE = 'echo new > "$OUTPUT_PATH"'
KEY = "AKIA" + "ABCD" * 4


class Runner:
    def __init__(self, process):
        self.process = process

    def call(self, tool, **arguments):
        request = {"id": 1, "tool_name": tool, "tool_args": {"sandbox_id": "box", **arguments}}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def run(self, code, language="shell", **arguments):
        answer = self.call("code_runner", language=language, code_snippet=code, **arguments)
        assert answer["ok"], answer
        return answer["result"]

    def refusal(self, code, language="shell", **arguments):
        error = self.call("code_runner", language=language, code_snippet=code, **arguments)["error"]
        return f"{error['code']}: {error['message']}"


@contextlib.contextmanager
def serving(host, *options):
    process = host.start("agentfs", "serve", *options, stdin=subprocess.PIPE)
    runner = Runner(process)
    assert runner.call("sandbox_create")["ok"]
    yield runner
    process.communicate()
    assert process.returncode == 0


@pytest.fixture
def s3_host(rig, s3_store):
    return rig.host(s3_store)


@pytest.fixture
def bucket(s3_store):
    return s3_store["AGENTFS_STORE"].split("/")[2]


def test_reads_what_rclone_uploaded_and_leaves_a_plain_object(s3_host, minio, bucket):
    def rclone(*words):
        options = ["--s3-provider=Minio", "--s3-env-auth", f"--s3-endpoint={minio.endpoint}"]
        return s3_host.run(shutil.which("rclone"), *words, *options).stdout

    def upload(text):
        (s3_host.home / "input.csv").write_text(text)
        rclone("copy", "--ignore-times", s3_host.home / "input.csv", f":s3:{own}")

    own = f"{bucket}/prefix/box"
    uris = {"input_uri": f"s3://{own}/input.csv", "output_uri": f"s3://{own}/output/sums/total.txt"}
    with serving(s3_host) as runner:
        upload("n\n1\n2\n")
        result = runner.run(TOTAL, "python", **uris)
        assert rclone("cat", f":s3:{own}/output/sums/total.txt") == "3\n"
        assert result["output"].items() >= {"uri": uris["output_uri"], "bytes": 2, "changed": True}.items()
        assert runner.run("cat input.csv; echo edited > input.csv; ls /tmp")["stdout"] == "n\n1\n2\n"

        upload("n\n40\n2\n")
        runner.run(TOTAL, "python", **uris)
        assert rclone("cat", f":s3:{own}/output/sums/total.txt") == "42\n"
        assert runner.run("true", output_uri=uris["output_uri"])["output"]["changed"] is False

        upload("n\n7\n")
        result = runner.run(
            'cp "$INPUT_PATH/input.csv" "$OUTPUT_PATH"', input_uri=f"s3://{own}/", output_uri="output/d/"
        )
        assert (result["input_conflicts"], result["input_error"]) == (1, None)
        assert minio.client.get(bucket, "prefix/box/output/d/input.csv") == b"edited\n"
        result = runner.run('ln -s /etc/passwd "$OUTPUT_PATH"', output_uri="output/link")
        assert (result["output"], "no regular file" in result["output_error"]) == (None, True)
        assert runner.run(WRITE, output_uri="beside.txt")["output_error"] is None
        assert minio.client.get(bucket, "prefix/box/beside.txt") == b"new\n"


def test_uris_out_of_scope_are_refused_before_anything_runs(s3_host, minio, bucket):
    minio.client.put(bucket, "prefix/box2/input.csv", b"theirs")
    with serving(s3_host, "--allow-uris", f"s3://{bucket}") as runner:
        for uri, start, words in (
            (f"s3://{bucket}/prefix/box2/input.csv", "denied", "other sessions"),
            (f"s3://{bucket}/_agentfs/locks/x", "denied", "agentfs's own"),
            (f"s3://{bucket}2/x", "denied", "not allowed"),
            ("../box2/input.csv", "invalid_argument", "'..'"),
            ("/etc/passwd", "invalid_argument", "s3://BUCKET/KEY"),
        ):
            for side in ("input_uri", "output_uri"):
                refusal = runner.refusal("touch ran", **{side: uri})
                assert refusal.startswith(f"{start}: {side}") and words in refusal
        assert runner.refusal("touch ran", input_uri="absent.csv").startswith("not_found")
        assert runner.run("ls")["stdout"] == ""
    assert minio.client.get(bucket, "prefix/box2/input.csv") == b"theirs"


def test_an_output_outside_the_session_is_a_regular_file_written_under_its_lock(s3_host, minio):
    data = minio.new_bucket()
    minio.client.put(data, "team/in.txt", b"abc")
    minio.client.put(data, "team/out.txt", b"old")
    uri = f"s3://{data}/team/out.txt"
    with serving(s3_host, "--allow-uris", f"s3://{data}/team") as runner:
        for code, words in (
            ('ln -s /etc/passwd "$OUTPUT_PATH"', "is a link"),
            ('mkdir "$OUTPUT_PATH"', "a directory"),
            ("true", "No such file"),
            (f"{WRITE}; false", "the code failed"),
        ):
            assert words in runner.run(code, output_uri=uri)["output_error"]

        held = s3_host.mount(f"s3://{data}/team").path / "out.txt"
        script = ["flock", held, "sh", "-c", "echo held; read _"]
        holder = s3_host.start(*script, stdin=subprocess.PIPE)
        assert holder.stdout.readline() == "held\n"
        assert "held its lock" in runner.run(WRITE, output_uri=uri, timeout_seconds=1)["output_error"]
        assert minio.client.get(data, "team/out.txt") == b"old"
        holder.communicate("\n")

        code = "fs.writeFileSync(process.env.OUTPUT_PATH, fs.readFileSync(process.env.INPUT_PATH).reverse())"
        result = runner.run(code, "javascript", input_uri=f"s3://{data}/team/in.txt", output_uri=uri)
        assert (result["output_error"], minio.client.get(data, "team/out.txt")) == (None, b"cba")
        assert s3_host.json("locks", f"s3://{data}")["locks"] == []


def test_the_guards(host):
    internal = ("--internal-names", "corp.test\r\n", "--internal-addresses", "10.1.0.0/16")
    leak = f"echo {KEY} db.corp.test 10.1.2.3 10.2.2.3; echo $API_TOKEN >&2"
    with serving(host, *internal) as runner:
        for code, words in (
            ("import os\nos.system('true')", "line 2 uses os.system"),
            ("import os as o\no.system('true')", "line 2 uses os.system"),
            ("from os import *\nsystem('true')", "line 2 uses os.system"),
            ("from subprocess import run", "line 1 uses subprocess"),
            ("def f():\n  import json, socket", "line 2 uses socket"),
            ("import builtins\nbuiltins.eval('1')", "line 2 uses eval"),
            ("exec('1')\n__import__('os')", "line 1 uses exec; line 2 uses __import__"),
            ("print(", "line 1 is not valid Python"),
        ):
            refusal = runner.refusal(code, "python")
            assert refusal.startswith("denied") and words in refusal
        runner.run("echo 'raise SystemExit' > ast.py")
        harmless = "\ufeffsocket = 'eval(1)'  # subprocess\r\nprint(socket.upper())\r\n"
        assert runner.run(harmless, "python")["stdout"] == "EVAL(1)\n"

        result = runner.run(leak, env_vars={"API_TOKEN": "sesame"})
        assert result["stdout"] == "[ACCESS_KEY] [INTERNAL_NAME] [INTERNAL_ADDRESS] 10.2.2.3\n"
        assert result["stderr"] == "[ACCESS_KEY]\n"
        assert [(each["field"], each["kind"], each["count"]) for each in result["replaced"]] == [
            ("stdout", "access_key", 1),
            ("stdout", "internal_name", 1),
            ("stdout", "internal_address", 1),
            ("stderr", "access_key", 1),
        ]
        assert runner.call("sandbox_destroy")["ok"]
    with serving(host, *internal, "--no-code-check", "--no-redaction") as runner:
        result = runner.run(f"print(eval('1'), '{KEY} corp.test')", "python")
        assert (result["stdout"], result["replaced"]) == (f"1 {KEY} corp.test\n", [])


def test_odd_snippets_and_output(host):
    with serving(host) as runner:
        assert runner.run(r"printf 'a\377b'")["stdout"] == "a\ufffdb"
        assert runner.run("-1; console.log(2)", "javascript")["stdout"] == "2\n"
        assert runner.run("sleep 60", timeout_seconds=1)["timed_out"]
        assert runner.refusal("#" + "é" * 70000).startswith("too_large")
        assert runner.run(WRITE, output_uri="output/a")["output"]["bytes"] == 4
        assert runner.run('cat "$INPUT_PATH"', input_uri="output/a")["stdout"] == "new\n"


class Hello(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.visits += 1
        self.send_response(200)
        self.end_headers()


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_network_access_only_narrows_the_operators_rules(host, scratch, runtime):
    fetch = "import urllib.request as r; print(r.urlopen('http://{}/').status)".format
    options = ("--runtime", runtime, "--allow", internet.mirror_rule("web.test", 80))
    with (
        internet.isolated(make_directory(scratch, "etc")),
        internet.web_server(Hello, 80) as site,
        serving(host, *options) as runner,
    ):
        site.visits = 0
        assert "not permitted" in runner.run(fetch("web.test"), "python")["stderr"]
        assert "not permitted" in runner.run(f'python3 -c "{fetch("web.test")}" & wait')["stderr"]
        result = runner.run(fetch("other.test"), "python", network_access=True)
        assert [denial["reason"] for denial in result["denials"]] == ["not_allowed"]
        assert site.visits == 0
        assert runner.run(fetch("web.test"), "python", network_access=True)["stdout"] == "200\n"


def test_read_output_hides_what_the_guard_hid_wherever_a_page_is_cut(host):
    with serving(host, "--internal-names", "corp.test") as runner:
        command_id = runner.run(f"echo is {KEY} db.corp.test")["command_id"]

        def page(**window):
            return runner.call("read_output", command_id=command_id, **window)["result"]["content"]

        assert page() == "is [ACCESS_KEY] [INTERNAL_NAME]\n"
        assert page(limit=6) == "is [ACCESS_KEY]"
        assert page(offset=10, limit=4) == "[ACCESS_KEY]"
        assert page(offset=1000) == ""


def test_the_folder_of_an_output_replaces_no_file(host):
    with serving(host) as runner:
        runner.run("mkdir -p output; echo kept > output/report")
        runner.call("code_runner", language="shell", code_snippet=WRITE, output_uri="output/report/a")
        assert runner.run("cat output/report")["stdout"] == "kept\n"
