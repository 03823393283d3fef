"""Run a command in the project's locked environment: ``python run.py pytest``.

This is ``uv run``, for a machine that has only Python and pip. It keeps uv in ``.tools``.
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

root = Path(__file__).resolve().parent
scripts = root / ".tools" / ("Scripts" if os.name == "nt" else "bin")
if not shutil.which("uv", path=scripts):
    print("Installing uv, then the project. This happens once.", file=sys.stderr)
    venv.create(scripts.parent, with_pip=True)
    subprocess.run([scripts / "python", "-m", "pip", "install", "--quiet", "uv"], check=True)
sys.exit(subprocess.call([scripts / "uv", "run", "--project", root, "--frozen", *sys.argv[1:]]))
