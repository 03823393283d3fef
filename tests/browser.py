"""A real browser and a JupyterLab on this machine, for tests of what people see."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def new_page(**settings):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
        page = browser.new_page(viewport={"width": 1300, "height": 2400}, **settings)
        page.set_default_timeout(90_000)
        yield page
        browser.close()


@contextmanager
def _jupyter_lab(folder):
    """Serve a folder, with no settings but these, and yield its address and token."""
    own = {name: folder / f".{name}" for name in ("config", "data", "runtime", "ipython")}
    environment = os.environ | {f"JUPYTER_{name.upper()}_DIR": str(x) for name, x in own.items()}
    environment |= {"IPYTHONDIR": str(own["ipython"]), "JUPYTER_TOKEN": secrets.token_hex()}
    settings = own["config"] / "lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    quiet = {"fetchNews": "false", "checkForUpdates": False}
    (settings / "notification.jupyterlab-settings").write_text(json.dumps(quiet))
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={folder}"),
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--LabApp.expose_app_in_browser=True",
    ]
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        record, deadline = own["runtime"] / f"jpserver-{server.pid}.json", time.monotonic() + 90
        while not (record.exists() and record.read_text().endswith("}")):
            assert server.poll() is None, (folder / "server.log").read_text()
            assert time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.1)
        yield json.loads(record.read_text())["url"], environment["JUPYTER_TOKEN"]
    finally:
        server.terminate()
        server.wait(30)


@contextmanager
def notebook_page(folder, cells):
    """Yield a page on which JupyterLab has begun to run a notebook of these cells."""
    notebook = nbformat.v4.new_notebook(
        cells=list(map(nbformat.v4.new_code_cell, cells)),
        metadata={"kernelspec": {"name": "python3", "display_name": "Python 3"}},
    )
    nbformat.write(notebook, folder / "panel.ipynb")
    with _jupyter_lab(folder) as (url, token), new_page() as page:
        page.goto(f"{url}lab/tree/panel.ipynb?token={token}")
        page.get_by_text("(ipykernel) | Idle").wait_for()
        page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
        yield page
