"""The panel and the HTML forms, in JupyterLab in a real browser."""

from playwright.sync_api import expect

import bvm_pymc as bvm
from bvm_pymc.check.printout import figure
from tests.browser import needs_chromium, notebook_page
from tests.helpers import AWKWARD

pytestmark = needs_chromium
expect.set_options(timeout=90_000)

LOG = f"""
import pandas as pd, bvm_pymc as bvm
rows = pd.DataFrame({{"arm": {AWKWARD} * 2, "clicks": range(1, 11), "views": 75}})
log = bvm.read_log(rows, reward="clicks", arm="arm", trials="views", family="bernoulli")
"""
CELLS = [
    LOG + "panel = bvm.explore(log, 'Beta(1, 1)')\npanel",
    "panel.check",
    "panel.check.summary()",
    "from IPython.display import HTML\nHTML('typeset: $x^2$')",
]


def test_a_slider_changes_the_tv_and_labels_stay_text(tmp_path):
    exec(LOG, names := {})
    tv = {x: figure(bvm.washout(names["log"], f"Beta({x}, 1)").tv) for x in (1, 1.1, 0.1)}
    assert len(set(tv.values())) == 3
    with notebook_page(tmp_path, CELLS) as page:
        panel, stored = page.locator(".widget-html"), page.locator("[class^=bvm-stored]")
        expect(panel).to_contain_text(f"TV {tv[1]}")
        expect(stored).to_be_hidden()

        # MathJax has run, on the last cell alone.
        expect(page.locator(".jp-Cell").last.locator("mjx-container")).to_have_count(1)
        expect(page.locator("mjx-container")).to_have_count(1)
        for output in (panel, *page.locator(".jp-RenderedHTML").all()[1:3]):
            for label in AWKWARD:
                expect(output).to_contain_text(label)

        curve = panel.locator(".posterior").first
        before = curve.get_attribute("points")
        handle = page.locator(".widget-slider", has_text="alpha").locator(".noUi-handle")
        handle.press("ArrowRight")
        expect(panel).to_contain_text(f"TV {tv[1.1]}")
        handle.hover()
        page.mouse.down()
        page.mouse.move(0, handle.bounding_box()["y"], steps=5)
        page.mouse.up()
        expect(panel).to_contain_text(f"PRIOR STILL MATTERS: TV {tv[0.1]}")
        assert curve.get_attribute("points") != before

        # Where the widget is not drawn, the plain copy shows.
        panel.evaluate("widget => widget.remove()")
        expect(stored.locator("img")).to_be_visible()
        expect(stored).to_contain_text(f"TV {tv[1]}")
