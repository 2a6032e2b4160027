"""Each peer lives in a virtual environment of its own, since their requirements conflict."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from filelock import FileLock

HERE = Path(__file__).parent
HOME = HERE / ".peers"
# LightZero's declared requirements do not resolve, so its file is a complete list. Box2D is built with SWIG, whose
# launcher fails under build isolation.
PIP_OPTIONS = {"lightzero": ["--no-deps"], "sb3": ["--no-build-isolation"]}
BUILD_TOOLS = {"sb3": ["setuptools", "swig"]}
OTHER_PYTHON = {"lightzero": "3.11"}  # the last that it has a build for; uv finds or downloads it
OVERLAYS = {"robotics"}  # these also see zero's own packages, after theirs


def python_of(peer: str | None) -> str:
    """The interpreter that runs a side, installed first if need be. None is zero itself."""
    if peer is None:
        return sys.executable
    venv, requirements = HOME / peer, HERE / "requirements" / f"{peer}.txt"
    python, stamp = venv / "bin" / "python", venv / "installed.txt"
    HOME.mkdir(exist_ok=True)
    with FileLock(HOME / f"{peer}.lock"):
        version = OTHER_PYTHON.get(peer, sysconfig.get_python_version())
        wanted = f"Python {version}\n{requirements.read_text()}"
        # The stamp is written last, so an interrupted or outdated installation is redone.
        if not stamp.exists() or stamp.read_text() != wanted:
            print(f"Installing {peer} in {venv}", flush=True)
            interpreter = OTHER_PYTHON.get(peer, sys.executable)
            create = [sys.executable, "-m", "uv", "venv", "--quiet", "--no-project", "--clear", "--seed"]
            subprocess.run([*create, "--python", interpreter, venv], check=True)
            if peer in OVERLAYS:
                packages = Path(sysconfig.get_path("purelib", vars={"base": venv}))
                (packages / "zero.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
            if peer in BUILD_TOOLS:
                _install(python, *BUILD_TOOLS[peer])
            _install(python, *PIP_OPTIONS.get(peer, []), "-r", requirements)
            stamp.write_text(wanted)
    return str(python)


def _install(python: Path, *arguments: str | Path) -> None:
    activated = os.environ | {"PATH": f"{python.parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([python, "-m", "pip", "install", "-q", *arguments], env=activated, check=True)
