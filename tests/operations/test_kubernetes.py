import shutil
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import typer.main
import yaml

from mixwell_cli.main import app

pytestmark = pytest.mark.skipif(not shutil.which("kustomize"), reason="needs kustomize")


@pytest.fixture(scope="module")
def resources():
    folder = Path(__file__).parents[2] / "deploy/kubernetes"
    return list(yaml.safe_load_all(subprocess.check_output(["kustomize", "build", folder])))


def of_kind(resources, *kinds):
    return [resource for resource in resources if resource["kind"] in kinds]


@pytest.mark.parametrize("version", ["1.27", "1.37"])  # from the first with stable gRPC probes
def test_the_manifests_follow_the_schemas(resources, version):
    for resource in resources:
        kubernetes_validate.validate(resource, version, strict=True)
    misspelt = of_kind(resources, "PodDisruptionBudget")[0] | {"spec": {"maxUnavailible": 1}}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(misspelt, version, strict=True)


def test_each_service_and_budget_selects_one_workload(resources):
    pods = [
        w["spec"]["template"]["metadata"]["labels"] for w in of_kind(resources, "Deployment", "StatefulSet")
    ]
    assert len(of_kind(resources, "PodDisruptionBudget")) == len(pods) == 4
    for resource in of_kind(resources, "Service", "PodDisruptionBudget"):
        selector = resource["spec"]["selector"]
        assert sum(selector.get("matchLabels", selector).items() <= labels.items() for labels in pods) == 1


def test_the_pods_use_real_commands_and_options(resources):
    commands = typer.main.get_command(app).commands
    (settings,) = of_kind(resources, "ConfigMap")
    workloads = of_kind(resources, "Deployment", "StatefulSet")
    containers = [c for w in workloads for c in w["spec"]["template"]["spec"]["containers"] if "args" in c]
    assert sorted(container["args"] for container in containers) == [["mix"], ["proxy"], ["server"]]
    for container in containers:
        variables = {variable["name"]: variable for variable in container["env"]}
        known = {option.envvar for name in (*container["args"], "status") for option in commands[name].params}
        assert {*variables, *settings["data"]} <= known
        assert "secretKeyRef" in variables["MIXWELL_TOKEN"]["valueFrom"]
        assert container["envFrom"] == [{"configMapRef": {"name": settings["metadata"]["name"]}}]
        assert all("grpc" in container[f"{kind}Probe"] for kind in ("startup", "readiness", "liveness"))
    assert not of_kind(resources, "Secret")  # no token is committed
