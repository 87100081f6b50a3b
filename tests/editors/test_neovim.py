"""A real Neovim with the documented set-up. NVIM_BIN names it, or else PATH has it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROJECT = """components:
  shop: {{wsdl: shop.wsdl, endpoint: "{url}"}}
scenarios:
  ask it:
    steps:
      - call: shop.ask
        request: {{id: "Grüße 😀", cuont: 2}}
  failing:
    steps:
      - {{call: shop.ask, request: {{id: a}}, fault: true}}
"""


def test_neovim_gets_a_diagnostic_and_a_completion_and_runs_the_lens(tmp_path: Path) -> None:
    nvim = os.environ.get("NVIM_BIN") or shutil.which("nvim")
    assert nvim, "install Neovim, or name it in NVIM_BIN"
    soapstone = Path(os.environ.get("SOAPSTONE", ROOT / "target/debug/soapstone")).resolve()
    folder, plugins = tmp_path / "mein Projekt", tmp_path / "CONFIG/nvim/plugin"
    shutil.copytree(ROOT / "tests/fixtures", folder)
    shutil.copytree(ROOT / "editors/neovim", plugins)
    homes = {f"XDG_{one}_HOME": str(tmp_path / one) for one in ("CONFIG", "DATA", "STATE", "CACHE")}
    path = f"{soapstone.parent}{os.pathsep}{os.environ['PATH']}"
    serve = [str(soapstone), "mock", "shop.wsdl", "--listen", "0"]
    with subprocess.Popen(serve, cwd=folder, stdout=subprocess.PIPE, text=True) as mock:
        try:
            assert mock.stdout
            text = PROJECT.format(url=mock.stdout.readline().split()[-1])
            (folder / "soapstone.yaml").write_text(text, encoding="utf-8", newline="\r\n")
            subprocess.run(
                [nvim, "--headless", "soapstone.yaml", "-S", Path(__file__).parent / "neovim.lua"],
                cwd=folder,
                env={**os.environ, **homes, "PATH": path},
                stdin=subprocess.DEVNULL,
                timeout=300,
                check=True,
            )
        finally:
            mock.terminate()
    seen = json.loads((folder / "seen.json").read_text(encoding="utf-8"))
    assert "error" not in seen, seen["error"]
    found = seen["diagnostic"]
    assert found["message"] == "`ask` has no field `cuont`\nhelp: did you mean `count`?"
    assert text.splitlines()[found["lnum"]].encode()[found["col"] : found["end_col"]] == b"cuont"
    assert seen["offered"] == ["count"]
    assert seen["line"].strip() == 'request: {id: "Grüße 😀", count: 2}'
    # The file was saved first, and the scenario that fails was left out.
    assert seen["exit"] == 0
