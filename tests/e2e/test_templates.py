"""A template is prepared once, and forked for each agent."""

import json

MODULES = 200


def test_ten_forks_of_a_virtualenv_and_node_modules(rig, s3_store, proxied_host, proxy, rng):
    template = rig.host(s3_store).mount("template")
    template.sh("/usr/bin/python3 -m venv --without-pip venv; mkdir -p node_modules/words")
    (packages,) = template.path.glob("venv/lib/*/site-packages")
    for number in range(MODULES):
        text = json.dumps(rng.randbytes(4096).hex())
        (packages / f"m{number}.py").write_text(f"TEXT = {text}\n")
        (template.path / f"node_modules/words/m{number}.js").write_text(f"exports.text = {text}\n")
    (packages / "owner.py").write_text("NAME = 'template'\n")
    template.umount()

    names = [f"agent-{number}" for number in range(10)]
    proxied_host.run("agentfs", "fork", "template", *names)
    forks, downloaded = [], []
    for name in names:
        proxy.take_traffic()
        fork = proxied_host.mount(name)
        lengths = fork.sh(f"""
            venv/bin/python -Bc 'print(sum(len(__import__(f"m{{n}}").TEXT) for n in range({MODULES})))'
            node -p '[...Array({MODULES}).keys()].map(n => require("words/m" + n).text).join("").length'
            sed -i s/template/{name}/ venv/lib/*/site-packages/owner.py; touch node_modules/{name}""")
        assert lengths.split() == [str(MODULES * 8192)] * 2
        downloaded.append(proxy.take_traffic().where("GET", "/template/").bytes_down)
        forks.append(fork)
    assert downloaded[0] > MODULES * 4096
    assert sum(downloaded[1:]) < downloaded[0] / 10

    for name, fork in zip(names, forks, strict=True):
        seen = fork.sh("venv/bin/python -Bc 'import owner; print(owner.NAME)'; ls node_modules")
        assert seen.split() == [name, name, "words"]
