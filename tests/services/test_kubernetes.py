"""The manifest against the operator's own schema. No Kubernetes runs here."""

import sys
from pathlib import Path

import pytest
import yaml

from outsift.cli import commands

pytestmark = pytest.mark.services
MANIFEST = Path(__file__).parents[2] / "deploy" / "kubernetes" / "daskjob.yaml"


def strict(schema):
    """Kubernetes drops or refuses a field that the schema does not list; JSON Schema allows it."""
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if schema.get("type") == "object" else {}
    closed = closed if "properties" in schema else {}
    return closed | {name: strict(value) for name, value in schema.items()}


@pytest.fixture
def job():
    return next(yaml.safe_load_all(MANIFEST.read_text()))


def test_the_job_fits_the_operators_schema(job):
    import jsonschema

    [path] = Path(sys.prefix).glob("share/dask-operator/**/crds/daskjob.yaml")
    definition = yaml.safe_load(path.read_text())["spec"]
    [version] = definition["versions"]
    assert job["apiVersion"] == f"{definition['group']}/{version['name']}"
    assert job["kind"] == definition["names"]["kind"]
    schema = strict(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    jsonschema.Draft4Validator(schema).validate(job["spec"])

    job["spec"]["job"]["spec"]["restartPolicies"] = "Never"
    assert not jsonschema.Draft4Validator(schema).is_valid(job["spec"])


def test_its_commands_parse_and_its_service_finds_the_scheduler(job):
    from distributed.cli import dask_scheduler, dask_worker

    cluster = job["spec"]["cluster"]["spec"]
    for pod, command in (
        (job["spec"]["job"], commands.commands["detect"]),
        (cluster["worker"], dask_worker.main),
        (cluster["scheduler"], dask_scheduler.main),
    ):
        _, name, *words = pod["spec"]["containers"][0]["args"]
        command.make_context(name, words)
    selector = cluster["scheduler"]["service"]["selector"]
    assert selector["dask.org/cluster-name"] == job["metadata"]["name"]
