"""Things for git, npm and pip to install."""

import io
import json
import tarfile
import zipfile

GIT_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "test"), ("EMAIL", "test@example.invalid"))
}


def write_package(directory, name, rng):
    """An npm tarball whose command prints the sum of the numbers in its modules, which this returns."""
    numbers = [rng.randrange(1000) for _ in range(60)]
    files = {f"lib/{n % 6}/m{n}.js": f"module.exports = {number};\n" for n, number in enumerate(numbers)}
    files["index.js"] = "module.exports = " + " + ".join(f"require('./{path}')" for path in files)
    files["cli.js"] = "#!/usr/bin/env node\nconsole.log(require('.'));\n"
    files["package.json"] = json.dumps({"name": name, "version": "1.0.0", "bin": {name: "cli.js"}})
    with tarfile.open(directory / f"{name}.tgz", "w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return sum(numbers)


def write_wheel(directory):
    """The package hello, whose command says "hello from a wheel"."""
    with zipfile.ZipFile(directory / "hello-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("hello.py", "def main():\n    print('hello from a wheel')\n")
        wheel.writestr("hello-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: hello\nVersion: 1\n")
        wheel.writestr("hello-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("hello-1.dist-info/entry_points.txt", "[console_scripts]\nhello = hello:main\n")
        wheel.writestr("hello-1.dist-info/RECORD", "")
