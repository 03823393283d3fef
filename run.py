"""Run a command in the project's locked environment: ``python run.py pytest``.

This is ``uv run``, for a machine that has only Python and pip. It keeps uv in ``.tools``.
"""

import os
import shutil
import signal
import subprocess
import sys
import venv
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
#: The Pythons for which every locked package has a wheel.
VERSIONS = ("3.12", "3.13", "3.14")


def installed_pythons() -> "Iterator[str | Path]":
    yield sys.executable
    # pyenv's shims reach only the versions that are selected, so uv cannot find the others.
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    for version in VERSIONS:
        yield from sorted(pyenv.glob(f"versions/{version}.*/bin/python"))


def is_supported(python: "str | Path") -> bool:
    asked = [python, "-c", "import sysconfig; print(sysconfig.get_python_version())"]
    return subprocess.run(asked, capture_output=True, text=True).stdout.strip() in VERSIONS


def python_request() -> str:
    """Return an interpreter, or else the versions that uv should look for or download."""
    found = next(filter(is_supported, installed_pythons()), None)
    return str(found or f">={VERSIONS[0]},<={VERSIONS[-1]}.999")


def main() -> int:
    tools, options = ROOT / ".tools" / SCRIPTS, ["--project", str(ROOT), "--frozen"]
    if not shutil.which("uv", path=tools):
        print("Installing uv, then the project. This happens once.", file=sys.stderr)
        venv.create(tools.parent, with_pip=True)
        subprocess.run([tools / "python", "-m", "pip", "install", "--quiet", "uv"], check=True)
    if not shutil.which("python", path=ROOT / ".venv" / SCRIPTS):
        options += ["--python", os.environ.get("UV_PYTHON") or python_request()]
    # Ctrl-C reaches the command too, which may need time to save its work.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([tools / "uv", "run", *options, *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
