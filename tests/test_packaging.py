"""Moot works as users install it, away from this checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from zipfile import ZipFile

import pytest
from fake_server import FakeServer

ROOT = Path(__file__).parents[1]


def sh(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the files that git would keep, so that building leaves nothing in the checkout."""
    for name in sh("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "source" / name)
    return tmp_path / "source"


def wheel(source):
    sh(sys.executable, "-m", "uv", "build", "--wheel", "--out-dir", "dist", source)
    return next(Path("dist").glob("*.whl")).resolve()


def git_url(source):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "Test"]):
        sh("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


def test_a_wheel_holds_every_file_of_the_scenarios_and_the_viewer(source):
    files = {f"moot/{file.relative_to(source).as_posix()}" for file in source.glob("scenarios/**/*") if file.is_file()}
    files |= {
        file.relative_to(source).as_posix()
        for file in [*source.glob("moot/server/static/*"), *source.glob("moot/server/vendor/*")]
    }
    sh(sys.executable, "-m", "compileall", source / "scenarios")
    with ZipFile(wheel(source)) as archive:
        folders = ("moot/scenarios/", "moot/server/static/", "moot/server/vendor/")
        assert {name for name in archive.namelist() if name.startswith(folders)} == files
    assert "moot/server/vendor/LICENSES.txt" in files


@pytest.mark.parametrize("package", [wheel, git_url])
@pytest.mark.slow
def test_a_base_install_runs_a_debate(source, package):
    sh(sys.executable, "-m", "uv", "venv", "--python", sys.executable, "env")
    sh(sys.executable, "-m", "uv", "pip", "install", "--python", "env", package(source))
    shutil.rmtree(source)
    moot = Path(sysconfig.get_path("scripts", vars={"base": "env"}), "moot").resolve()
    with FakeServer() as server:
        environment = os.environ | {"OPENAI_BASE_URL": f"{server.url}/v1"}
        result = json.loads(sh(moot, "debate", "Ship on Friday", "--model", "openai:any", "--json", env=environment))
    assert result["status"] == "done"
    assert set(result["output"]) == {"winner", "answer", "confidence", "reason", "dissent"}
    assert "-->" in sh(moot, "check", "web-research", "--graph")  # networkx is only among the tests' packages
    for extra, command in {"local": ["debate", "Ship", "--model", "local:tiny"], "server": ["serve"]}.items():
        lacking = subprocess.run([moot, *command], capture_output=True, text=True)
        assert lacking.returncode == 2 and f"pip install 'moot[{extra}]'" in lacking.stderr
