"""The package as its users get it, and its README's example."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from servers import DETECTIONS
from stack import ROOT

PACKAGE = ROOT / "clients/python"
EXAMPLE = (PACKAGE / "README.md").read_text().split("```python\n")[1].split("```")[0]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(verb, *arguments):
    """With no network: httpx and the build backend are those of the tests."""
    run(sys.executable, "-m", "pip", verb, "--no-index", "--no-deps", "--no-build-isolation", *arguments)


def wheel(folder):
    pip("wheel", "--wheel-dir", folder, PACKAGE)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of its own, so that changes are tested before they are committed."""
    shutil.copytree(PACKAGE, folder / "clients/python")
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run(*git, *step)
    return f"git+{folder.as_uri()}#subdirectory=clients/python"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_installs_and_calls_weir(source, tmp_path):
    site = tmp_path / "site"
    pip("install", "--target", site, source(tmp_path / "source"))
    script = "import weir; print(weir.__file__, weir.Weir().call('access/view')['role'])"
    output = run(sys.executable, "-c", script, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})
    assert output.split() == [str(site / "weir/__init__.py"), "admin"]
    assert (site / "weir/py.typed").exists()


def test_the_example_is_under_15_lines():
    assert len(EXAMPLE.splitlines()) < 15


@pytest.mark.parametrize("failures", [0, 1])
def test_the_example_gives_one_case_and_24_paced_comments(vendor, definition, monkeypatch, failures):
    monkeypatch.setenv("WEIR_TENANT", definition)
    vendor.script = [(500, {})] * failures
    example = {}
    exec(EXAMPLE.replace("https://cases.example", vendor.url), example)

    def with_one_retry(detection):
        try:
            example["triage"](detection)
        except httpx.HTTPStatusError:
            example["triage"](detection)

    with example["weir"], example["cases"], ThreadPoolExecutor(25) as threads:
        list(threads.map(with_one_retry, DETECTIONS))
    assert len(vendor.requests) == 25 + failures
    vendor.assert_one_case_and_24_comments(spacing=0.2)
