"""The rows of the work suite."""

import hashlib
import os
import sys
from dataclasses import replace
from pathlib import Path

from . import jobs
from .commands import Command
from .rows import Check, Row
from .work_inputs import SUM_CSV, WorkInputs, without_ccache

DJANGO_APPS = [
    *("admin_changelist", "aggregation", "aggregation_regress", "annotations", "basic", "bulk_create"),
    *("db_functions", "delete", "expressions", "expressions_case", "expressions_window", "generic_relations"),
    *("generic_views", "lookup", "many_to_many", "many_to_one", "model_inheritance", "one_to_one"),
    *("ordering", "prefetch_related", "queries", "select_related", "update"),
]
DJANGO_TESTS = 2423
USES_OPENSSL = r"""
#include <openssl/ssl.h>
int main(void) {
    unsigned char *digest = SHA256((const unsigned char *)"abc", 3, NULL);
    for (int i = 0; i < SHA256_DIGEST_LENGTH; i++) printf("%02x", digest[i]);
    return !SSL_CTX_new(TLS_method());
}
"""


def rows(inputs: WorkInputs) -> list[Row]:
    return [
        *python_rows(inputs),
        pnpm_row(inputs),
        checkout_row(inputs),
        *build_rows(inputs),
        *test_rows(inputs),
    ]


def shell(script: str, *arguments: str | Path) -> Command:
    return ["sh", "-ec", script, "sh", *arguments]


def same_tree(expected: Path, actual: str, *except_names: str) -> Check:
    excluded = [f"--exclude={name}" for name in except_names]
    return Check(["diff", "--recursive", "--brief", "--no-dereference", *excluded, expected, actual])


def python_rows(inputs: WorkInputs) -> list[Row]:
    pip: Command = [inputs.tools / "pip", "install", "--target=by-pip", *inputs.wheels()]
    # Each installer writes scripts and records of its own, and only uv makes an empty directory.
    own = ("bin", "*.dist-info", "__pycache__", ".lock", "pandas.libs")
    return [
        Row("pip", "pip install", pip, [same_tree(inputs.by_uv, "by-pip", *own)], writes=True),
        Row(
            "pandas",
            "pandas on a CSV",
            ["env", "PYTHONPATH=by-pip", sys.executable, "-Sc", SUM_CSV],
            [Check(["cmp", inputs.sums, "sums.csv"])],
            prepare=[["cp", inputs.csv, "."]],
            needs=["pip"],
            writes=True,
        ),
        Row(
            "uv",
            "uv pip install",
            inputs.uv_install("by-uv"),
            [same_tree(inputs.by_uv, "by-uv")],
            writes=True,
        ),
        Row(
            "ripgrep",
            "ripgrep of an install",
            ["rg", "--no-ignore", "--count", r"^class DataFrame\(", "by-uv"],
            [],
            prints="by-uv/pandas/core/frame.py:1\nby-uv/pandas/core/interchange/dataframe_protocol.py:1\n",
            needs=["uv"],
        ),
    ]


def pnpm_row(inputs: WorkInputs) -> Row:
    manifests = [inputs.by_pnpm / name for name in ("package.json", "pnpm-lock.yaml")]
    return Row(
        "pnpm",
        "pnpm install",
        [*inputs.pnpm_install("by-pnpm"), "--offline"],
        # Those two hold the project's path and the time.
        [same_tree(inputs.by_pnpm / "node_modules", "by-pnpm/node_modules", ".bin", ".modules.yaml")],
        prepare=[["mkdir", "by-pnpm"], ["cp", *manifests, "by-pnpm"]],
        writes=True,
    )


def checkout_row(inputs: WorkInputs) -> Row:
    return Row(
        "checkout",
        "git checkout of OpenSSL 3.5 over 1.1.1",
        ["git", "-C", "releases", "checkout", "new"],
        [same_tree(inputs.release("new"), "releases", ".git")],
        prepare=[
            ["git", "clone", "--no-hardlinks", "--branch=old", inputs.releases, "releases"],
            # Git rereads the files written in the same second as its index: a matter of luck.
            ["sleep", "1"],
            ["git", "-C", "releases", "status"],
        ],
        writes=True,
    )


def build_rows(inputs: WorkInputs) -> list[Row]:
    cores = len(os.sched_getaffinity(0))
    link = 'cd openssl; printf %s "$1" | cc -Iinclude -xc - -L. -lssl -lcrypto -ldl -pthread; ./a.out'
    search = ["ripgrep/target/debug/rg", "--count", '^name = "ripgrep"$', "ripgrep/Cargo.lock"]
    return [
        Row(
            "cargo",
            "cargo build of ripgrep",
            inputs.cargo(
                "build", "--frozen", "--manifest-path=ripgrep/Cargo.toml", "--target-dir=ripgrep/target"
            ),
            [Check(search, "1\n")],
            prepare=[["cp", "-r", inputs.ripgrep, "ripgrep"]],
            writes=True,
            steady=True,
        ),
        Row(
            "build",
            "make -j of OpenSSL",
            without_ccache("make", "-s", "-C", "openssl", f"-j{cores}", "build_libs"),
            [Check(shell(link, USES_OPENSSL), hashlib.sha256(b"abc").hexdigest())],
            prepare=[["cp", "-r", "--preserve=timestamps", inputs.configured_openssl, "openssl"]],
            writes=True,
            steady=True,
        ),
    ]


def test_rows(inputs: WorkInputs) -> list[Row]:
    """The code is on the local disk, and the two databases are on the mount."""
    runner: Command = [
        *("env", f"PYTHONPATH={inputs.django}", inputs.tools / "python", inputs.django / "tests/runtests.py"),
        *("--settings=on_files", "--parallel=1", "--keepdb", *DJANGO_APPS),
    ]
    tests = Row(
        "tests",
        f"{DJANGO_TESTS:,} of Django's tests on SQLite",
        shell('"$@" 2>tests.log', *runner),
        [
            Check(["grep", "--count", f"^Ran {DJANGO_TESTS} tests", "tests.log"], "1\n"),
            Check(jobs.command("inspect_django_database", "default.db"), "ok\n0\n"),
        ],
        writes=True,
        steady=True,
    )
    return [
        tests,
        replace(tests, name="tests-local", title=f"{tests.title} with fsync=local", fsync_local=True),
    ]
