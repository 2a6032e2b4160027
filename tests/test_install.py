"""What a newcomer meets: the interpreter, a missing extra, and no telemetry."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, output_of, python
from tests.test_docs import blocks
from zero.env.source import INSTALL_BOX2D

# Prints the variable as it stands when ONNX Runtime is first looked for.
WATCH = """
import os, sys
class Watch:
    def find_spec(self, name, *_):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)
sys.meta_path.insert(0, Watch())
"""


@pytest.mark.parametrize(("given", "seen"), [(None, "1"), ("0", "0")])
def test_telemetry_is_off_before_onnx_runtime_is_imported_unless_the_user_chose(monkeypatch, given, seen):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    if given:
        monkeypatch.setenv("ORT_DISABLE_TELEMETRY", given)
    for program in ("import zero; zero.Agent", blocks(ROOT / "docs" / "agent.md", "python")[-1]):
        assert output_of("-c", WATCH + program) == f"{seen}\n"


def test_workers_have_telemetry_off_and_a_run_leaves_nothing_in_the_home_directory(monkeypatch):
    # ONNX Runtime also keeps quiet where it finds a variable of a CI service, so none is passed on.
    for name in os.environ.keys() - {"PATH", "OMP_NUM_THREADS"}:
        monkeypatch.delenv(name)
    Path("home").mkdir()
    monkeypatch.setenv("HOME", str(Path("home").resolve()))
    script = """
import os, zero
from tests.envs import Corridor
def make():
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    return Corridor()
zero.Agent(make, "unizero_ppo", config={"env_workers": 1}).train(50)"""
    output_of("-c", script)
    assert not list(Path("home").rglob("*"))


def test_a_missing_box2d_is_named_with_the_readmes_command():
    script = "import sys, zero.cli; sys.modules['Box2D'] = None; zero.cli.main(['train', 'LunarLander-v3'])"
    error = (process := python("-c", script)).communicate()[1]
    assert process.returncode == 1 and "extra `box2d`" in error and INSTALL_BOX2D in error and "Traceback" not in error
    assert INSTALL_BOX2D in (ROOT / "README.md").read_text("utf-8")


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a POSIX shell")
def test_an_interpreter_that_cannot_be_had_is_named_in_one_line(monkeypatch):
    shutil.copytree(ROOT / "scripts", "scripts")
    Path(".python-version").write_text("3.99\r\n")
    Path("uv").write_text("#!/bin/sh\necho no download >&2; exit 1")
    Path("uv").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    done = subprocess.run(["sh", "scripts/create_venv.sh"], capture_output=True, text=True)
    assert done.returncode == 1 and not Path(".venv").exists()
    assert done.stderr.splitlines()[-1].startswith("Python 3.99 is needed")
