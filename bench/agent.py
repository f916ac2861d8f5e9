"""A small C project, and the commands that an agent might run on it."""

from pathlib import Path

from .files import write_files

MODULES = 30
MAKEFILE = """\
program: $(patsubst %.c,%.o,$(wildcard src/*.c))
\t$(CC) -o $@ $^
"""
BUILD = "rm -f src/*.o && make -s -j2 CFLAGS=-O2 && ./program"

# Each leaves the project working, so any may follow any other. {n} is the command's number, {m} a module's.
STEPS = [
    "ls -la . src",
    "cat src/module{m}.c",
    "grep -rn 'step{m}(' src --include='*.c'",
    "sed -i 's/revision [0-9]*/revision {n}/' src/module{m}.c",
    "make -s && ./program",
    "find . -path ./node_modules -prune -o -newer Makefile -type f -print",
    "mkdir -p notes && echo 'tried {n}' >>notes/log",
    "wc -l src/*.c",
    'python3 -c \'import json; json.dump(list(range({n})), open("result.json", "w"))\'',
    "head -n 20 Makefile src/main.c",
]


def write_project(directory: Path) -> None:
    files = {"Makefile": MAKEFILE}
    for m in range(MODULES):
        body = f'char text[32]; return snprintf(text, sizeof(text), "%d", x + {m}) > 0;'
        files[f"src/module{m}.c"] = f"/* revision 0 */\n#include <stdio.h>\nint step{m}(int x) {{ {body} }}\n"
    declared = "".join(f"int step{m}(int);\n" for m in range(MODULES))
    total = " + ".join(f"step{m}(1)" for m in range(MODULES))
    files["src/main.c"] = f"{declared}int main(void) {{ return {total} != {MODULES}; }}\n"
    write_files(directory, files)


def session(length: int) -> list[str]:
    return [STEPS[n % len(STEPS)].format(n=n, m=n * 7 % MODULES) for n in range(length)]
