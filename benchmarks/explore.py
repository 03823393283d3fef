"""How long the panel takes to follow a slider, for 10 arms: ``python -m benchmarks.explore``.

A move's CPU time in Python is set beside redrawing with Matplotlib. With ``--browser`` it is also
timed in JupyterLab, from the key press to the first frame that has the new picture.
"""

import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from matplotlib import pyplot

import bvm_pymc as bvm

LOGS = {
    "Beta": "bvm.Bandit([0.05 + arm / 100 for arm in range(10)], family='bernoulli')",
    "StudentT": "bvm.Bandit([arm / 10 for arm in range(10)])",
    "Gamma": "bvm.Bandit([3 + arm / 10 for arm in range(10)], family='poisson')",
}
SETUP = """
import bvm_pymc as bvm
log = bvm.simulate({}, bvm.Uniform(), horizon=10_000, random_seed=1)
panel = bvm.explore(log)
panel.set(family={!r})
panel
"""
MOVES = 20
ONE_MOVE = """handle => new Promise(resolve => {
    const start = performance.now()
    const watcher = new MutationObserver(() => {
        if (!document.querySelector(".widget-html svg")) return
        watcher.disconnect()
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)))
    })
    watcher.observe(document.querySelector(".widget-html"), {childList: true, subtree: true})
    handle.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowRight", bubbles: true}))
})"""


def spread(milliseconds):
    return f"median {np.median(milliseconds):.0f} ms, worst {max(milliseconds):.0f} ms"


def redraw(check):
    figure = bvm.plot_posterior(check, coords={"parameter": range(10)}).get_viz("figure")
    figure.savefig(io.BytesIO(), format="png", dpi=72)
    pyplot.close(figure)


def cpu_milliseconds(function):
    start = time.process_time()
    function()
    return 1000 * (time.process_time() - start)


def in_python(family):
    exec(SETUP.format(LOGS[family], family), names := {})
    panel = names["panel"]
    slider = next(iter(panel.sliders.values()))

    def move():
        slider.index += 1

    moves = [cpu_milliseconds(move) for _ in range(MOVES)]
    rebuilt = min(cpu_milliseconds(lambda: redraw(panel.check)) for _ in range(2))
    ratio = rebuilt / np.median(moves)
    print(f"{family:<9} {spread(moves)}; Matplotlib alone {rebuilt:.0f} ms, {ratio:.0f} times more")


def in_browser(family):
    from tests.browser import notebook_page

    with (
        tempfile.TemporaryDirectory() as folder,
        notebook_page(Path(folder), [SETUP.format(LOGS[family], family)]) as page,
    ):
        handle = page.locator(".noUi-handle").first
        handle.wait_for()
        # JupyterLab is still busy with its own start when the panel appears.
        page.wait_for_timeout(2000)
        moves = [handle.evaluate(ONE_MOVE) for _ in range(MOVES)]
    print(f"{family:<9} {spread(moves)} in JupyterLab")


if __name__ == "__main__":
    for family in LOGS:
        in_python(family)
        if "--browser" in sys.argv:
            in_browser(family)
