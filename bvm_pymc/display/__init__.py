"""One description of a result, laid out for the terminal and as HTML."""

from bvm_pymc.display.sections import Displayed, Section, as_html, as_text

__all__ = ["Displayed", "Section", "as_html", "as_text"]
