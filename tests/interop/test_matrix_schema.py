"""The matrix file's JSON Schema accepts and refuses what the reader does."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "schemas/matrix.schema.json").read_text())
# Each key that ends in `!` is the format's own, and not a name that a user chose.
MARKED = """
name!: shop
description!: Every key.
backend!: docker
image!: debian
timeout!: 5m
env!: {CC: gcc}
inputs!: src
ports!: [HTTP]
limits!: {instances!: 1000}
x-anchors: {anything: [goes]}
components!:
  app:
    versions!: [1, {version!: 2, needs!: db, test!: }]
    needs!: [db, {oneOf!: [lam, [mpich, db], {allOf!: [lam, mpich]}]}]
    build!: [configure, make]
    test!: make check
    start!: ./app
    ready!: ./ping
    suite!: {project!: tests, only!: a, tags!: [b], env!: ci, vars!: {a: b}}
  db:
    versions!: {15: , 16: {attributes!: {tls: "yes"}, timeout!: 1h, suite!: tests}}
    attributes!: {tls: "no"}
  lam: {versions!: 7}
  mpich: {versions!: [1.2.7]}
constraints!: [app == 2 requires db.tls == yes]
prefer!: [app, [lam, mpich], {db: [[15, 16]]}]
"""


def verdicts(soapstone: str, folder: Path, text: str) -> tuple[bool, bool]:
    (folder / "matrix.yaml").write_text(text)
    done = subprocess.run([soapstone, "matrix", "plan", folder], capture_output=True)
    document = json.loads(json.dumps(yaml.safe_load(text)))
    return Draft7Validator(SCHEMA).is_valid(document), done.returncode == 0


def test_the_models_of_the_repository_are_valid(soapstone: str, tmp_path: Path) -> None:
    Draft7Validator.check_schema(SCHEMA)
    files = [*ROOT.glob("crates/matrix/models/*.yaml"), *ROOT.glob("examples/**/matrix.yaml")]
    assert files
    for file in files:
        assert verdicts(soapstone, tmp_path, file.read_text()) == (True, True), file


def test_both_refuse_each_misspelt_key(soapstone: str, tmp_path: Path) -> None:
    parts = MARKED.split("!")
    assert verdicts(soapstone, tmp_path, "".join(parts)) == (True, True)
    for at in range(1, len(parts)):
        text = "".join([*parts[:at], "x", *parts[at:]])
        assert verdicts(soapstone, tmp_path, text) == (False, False), parts[at - 1]


@pytest.mark.parametrize(
    "keys", ["", "versions: [[1]]", "versions: [{}]", "versions: [1], attributes: [a]"]
)
def test_both_refuse_a_value_of_the_wrong_shape(soapstone: str, tmp_path: Path, keys: str) -> None:
    assert verdicts(soapstone, tmp_path, f"components: {{db: {{{keys}}}}}") == (False, False)
