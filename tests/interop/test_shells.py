"""Completions in the real bash, zsh and fish, and the manual pages in man."""

import os
import pty
import select
import subprocess

import pytest

# What is typed, and what one Tab makes of it.
LINES = {
    "soapstone vali": "soapstone validate",
    "soapstone matrix pl": "soapstone matrix plan",
    "soapstone hub can": "soapstone hub can-i-deploy",
    "soapstone hub can-i-deploy --hu": "soapstone hub can-i-deploy --hub",
    "soapstone run --jun": "soapstone run --junit",
    "soapstone matrix run --backend do": "soapstone matrix run --backend docker",
    "soapstone run --state sho": "soapstone run --state shops",
    "soapstone run --json rep": "soapstone run --json report.json",
    "soapstone run --jobs rep": "soapstone run --jobs rep",
    "soapstone run ban": "soapstone run bank",
    "soapstone describe shop.w": "soapstone describe shop.wsdl",
}
# How each shell starts without its user's settings, and loads the script.
SHELLS = {
    "bash": (["--norc", "-i"], "source ./script"),
    "zsh": (["-f", "-i"], "autoload compinit; compinit -D -u; source ./script"),
    "fish": (["--no-config", "--private", "-i"], "source ./script"),
}


def output(*words, **options):
    return subprocess.run(words, capture_output=True, text=True, check=True, **options)


def read_until(terminal, end):
    seen = b""
    while end not in seen:
        assert select.select([terminal], [], [], 60)[0], seen
        seen += os.read(terminal, 1 << 16)


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_options_values_and_paths(soapstone, tmp_path, shell):
    for name in ["shop.wsdl", "report.json", "shops/a", "bank/soapstone.yaml", "bin/soapstone"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch(0o755)
    (tmp_path / "script").write_text(output(soapstone, "completions", shell).stdout)
    (tmp_path / "bin/soapstone").write_text('#!/bin/sh\necho soapstone "$@" >>typed\necho ran\\!\n')
    options, loading = SHELLS[shell]
    path = f"{tmp_path / 'bin'}:{os.environ['PATH']}"
    terminal, inner = pty.openpty()
    with subprocess.Popen(
        [shell, *options],
        cwd=tmp_path,
        env={"HOME": str(tmp_path), "PATH": path, "TERM": "dumb"},
        preexec_fn=lambda: os.login_tty(inner),
    ) as process:
        try:
            for keys in [f"{loading}; soapstone", *(f"{line}\t" for line in LINES)]:
                os.write(terminal, f"{keys}\n".encode())
                read_until(terminal, b"ran!")
        finally:
            process.kill()
            os.close(terminal)
            os.close(inner)
    typed = (tmp_path / "typed").read_text().splitlines()[1:]
    assert [line.rstrip("/") for line in typed] == list(LINES.values())


def test_man_finds_each_page_and_groff_has_no_complaint(soapstone, tmp_path):
    output(soapstone, "manual", "--out", tmp_path / "man1")
    assert output("groff", "-man", "-ww", "-z", "-Kutf8", *tmp_path.glob("man1/*")).stderr == ""
    page = output("man", "-M", tmp_path, "soapstone", "run").stdout
    for words in ["SOAPSTONE-RUN(1)", "--junit", "SOAPSTONE_STATE", "EXIT STATUS"]:
        assert words in page
