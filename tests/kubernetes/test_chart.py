"""The Helm chart, installed into a real control plane. It has no nodes, so no pod starts."""

import json
import subprocess
import time
from pathlib import Path

import pytest
import trustme
import yaml

HERE = Path(__file__).parent
CHART = HERE.parents[1] / "deploy/helm/soapstone"
EVERYTHING = ["--values", HERE / "everything.yaml"]
CONTROLLERS = "deployment,replicaset,statefulset,serviceaccount,horizontalpodautoscaling"


def run(*words, **options):
    return subprocess.run(words, capture_output=True, text=True, **options)


def succeed(*words):
    done = run(*words)
    assert done.returncode == 0, done.stderr
    return done


def until(holds):
    deadline = time.monotonic() + 180
    while not (found := holds()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return found


def rendered(*values):
    text = succeed("helm", "template", "s", CHART, *values).stdout
    return {(one["kind"], one["metadata"]["name"]): one for one in yaml.safe_load_all(text) if one}


@pytest.fixture
def control_plane(tmp_path, port, start, monkeypatch):
    """etcd, kube-apiserver and the controllers that make pods, all on loopback."""
    etcd, peer, api = port(), port(), port()
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued, key, chain = authority.issue_cert("127.0.0.1"), tmp_path / "key", tmp_path / "chain"
    issued.private_key_pem.write_to_path(key)
    issued.cert_chain_pems[0].write_to_path(chain)
    (tmp_path / "tokens").write_text("token,admin,1,system:masters\n")
    cluster = {"server": f"https://127.0.0.1:{api}", "certificate-authority": "ca.pem"}
    settings = {
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": {"token": "token"}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    }
    (tmp_path / "config").write_text(json.dumps(settings))
    (tmp_path / "config").chmod(0o600)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("HOME", str(tmp_path))
    store = f"http://127.0.0.1:{etcd}"
    etcd_options = {
        "data-dir": tmp_path / "etcd",
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": f"http://127.0.0.1:{peer}",
    }
    api_options = {
        "etcd-servers": store,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": api,
        "tls-cert-file": chain,
        "tls-private-key-file": key,
        "token-auth-file": tmp_path / "tokens",
        "service-account-issuer": cluster["server"],
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-cluster-ip-range": "10.96.0.0/24",
    }
    for number, program, options in [
        (etcd, "etcd", etcd_options),
        (api, "kube-apiserver", api_options),
    ]:
        start({number: [program, *(f"--{name}={value}" for name, value in options.items())]})
    until(lambda: run("kubectl", "get", "--raw", "/readyz").returncode == 0)
    manager = ["kube-controller-manager", f"--kubeconfig={tmp_path / 'config'}"]
    manager += ["--leader-elect=false", "--secure-port=0", f"--controllers={CONTROLLERS}"]
    with subprocess.Popen(manager) as controllers:
        yield
        controllers.kill()


def test_a_restricted_namespace_admits_every_pod(control_plane):
    # Five services and a pool, in twos but for the hub; then no hub, and two pools.
    for space, values, count in [("usual", [], 11), ("everything", EVERYTHING, 12)]:
        here = ["--namespace", space]
        succeed("kubectl", "create", "namespace", space)
        labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        succeed("kubectl", "label", "namespace", space, *labels)
        installed = succeed("helm", "install", "the-longest-of-names-1", CHART, *here, *values)
        assert installed.stderr == ""

        def has_all(here=here, count=count):
            pods = succeed("kubectl", "get", "pods", *here, "--output", "name").stdout
            return len(pods.split()) == count

        until(has_all)
        succeed("helm", "upgrade", "the-longest-of-names-1", CHART, *here, *values, "--set=keep=7d")
        refused = run("kubectl", "run", "careless", "--image", "soapstone", *here)
        assert 'violates PodSecurity "restricted' in refused.stderr


def test_the_defaults_pass_lint_and_lock_every_container_down():
    succeed("helm", "lint", "--strict", CHART)
    objects = rendered()
    workloads = [key for key in objects if key[0] in ("Deployment", "StatefulSet")]
    assert len(workloads) == 6 and ("Ingress", "s") in objects
    for kind, name in workloads:
        [container] = objects[kind, name]["spec"]["template"]["spec"]["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
        assert {"startupProbe", "livenessProbe", "readinessProbe"} <= container.keys()
        assert ("NetworkPolicy", name) in objects
        assert (("PodDisruptionBudget", name) in objects) == (name != "s-hub")


def test_no_peers_means_no_one_and_not_everyone():
    objects = rendered(*EVERYTHING)
    for name in ("s-executor-closed", "s-gateway"):
        [rule] = objects["NetworkPolicy", name]["spec"]["ingress"]
        assert rule["ports"] == [{"port": 8700}] and len(rule["from"]) == 1
    egress = objects["NetworkPolicy", "s-executor-closed"]["spec"]["egress"]
    assert all(rule["ports"] for rule in egress)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("runner.replica=3", "replica"),
        ("hub.replicas=2", "replicas"),
        ("pools.Big_Pool.replicas=1", "Big_Pool"),
        ("pools.default=null", "at least one pool"),
        ("nats.urls={nats://user:password@nats}", "/nats/urls"),
        ("keys.file=x", "give both keys.file and keys.serviceKey"),
    ],
)
def test_a_wrong_value_is_named(value, cause):
    done = run("helm", "template", "s", CHART, "--set", value)
    assert done.returncode == 1 and cause in done.stderr, done
