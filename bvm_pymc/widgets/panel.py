"""The controls, and the result that follows them."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import ipywidgets
from IPython.display import display

from bvm_pymc.check.printout import brief
from bvm_pymc.check.result import Washout
from bvm_pymc.display import Section, as_html, as_text, rendered
from bvm_pymc.errors import InputError, PriorError
from bvm_pymc.support.wording import listed, shown
from bvm_pymc.widgets.checker import Checker
from bvm_pymc.widgets.menu import Choice, Slider
from bvm_pymc.widgets.notches import is_finite_number, written
from bvm_pymc.widgets.picture import as_image, picture

#: After a move that took more seconds than this, the next one first clears the result.
_NOTICEABLE = 0.3


class Panel:
    """What `explore` returns. Show it as the last line of a cell.

    Attributes
    ----------
    widget : ipywidgets.VBox
        The whole panel, for a layout of your own.
    family, step : ipywidgets.Dropdown, ipywidgets.SelectionSlider
        Two of its controls. The others are in `sliders`.
    output : ipywidgets.HTML
        The verdict and the picture.
    """

    def __init__(self, checker: Checker, menu: dict[str, Choice]) -> None:
        self._checker, self._menu = checker, menu
        self._sliders: dict[str, dict[str, Any]] = {}
        self._is_held, self._seconds = False, 0.0
        self.family = ipywidgets.Dropdown(options=list(menu), description="prior", **_look())
        self.family.observe(self._moved, "value")
        self.step = self._slider("step", Slider(checker.steps[-1], checker.steps), "{:,}".format)
        self.output = ipywidgets.HTML()
        self._controls = ipywidgets.Box(layout={"flex_flow": "row wrap"})
        self.widget = ipywidgets.VBox([self.family, self._controls, self.output])
        self._update()
        self._require_result()

    @property
    def sliders(self) -> dict[str, Any]:
        """The sliders of the chosen family, by hyperparameter."""
        family = self.family.value
        if family not in self._sliders:
            wanted = self._menu[family].sliders.items()
            self._sliders[family] = {name: self._slider(name, notches) for name, notches in wanted}
        return self._sliders[family]

    @property
    def prior(self) -> Any:
        """The prior now shown, for `washout`, `fit` and the rest. Later moves leave it alone."""
        return self._require_result()[0]

    @property
    def check(self) -> Washout:
        """The whole result for the prior and the step now shown."""
        return self._require_result()[1]

    def set(
        self, *, family: str | None = None, step: int | None = None, **hyperparameters: float
    ) -> None:
        """Move controls from code, to any values, and update once."""
        family = self.family.value if family is None else family
        if family not in self._menu:
            raise InputError(
                f"There is no family {listed([family])}. Choose from {', '.join(self._menu)}."
            )
        known = list(self._menu[family].sliders)
        for name, value in hyperparameters.items():
            if name not in known:
                raise InputError(
                    f"{family} has no slider '{name}'. It has {listed(known) or 'none'}."
                )
            if not is_finite_number(value):
                raise InputError(f"{name} must be a finite number, not {shown(repr(value))}.")
        reached = self.step.value if step is None else self._checker.add(step)
        with self._held():
            self.family.value = family
            _move(self.step, reached, "{:,}".format)
            for name, value in hyperparameters.items():
                _move(self.sliders[name], value, written)
        self._update()

    @contextmanager
    def _held(self) -> Iterator[None]:
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False

    def _slider(self, name: str, slider: Slider, label: Callable[[Any], str] = written) -> Any:
        options = _options(slider.value, slider.notches, label)
        control = ipywidgets.SelectionSlider(
            options=options, value=slider.value, description=name, **_look()
        )
        control.observe(self._moved, "value")
        return control

    def _moved(self, change: Any) -> None:
        if not self._is_held:
            self._update(may_be_slow=change.owner is self.family)

    def _update(self, may_be_slow: bool = False) -> None:
        """Show the result of the controls' values, or why there is none."""
        steps = [self.step] if len(self.step.options) > 1 else []
        self._controls.children = [*self.sliders.values(), *steps]
        choice = self._menu[self.family.value]
        values = {name: slider.value for name, slider in self.sliders.items()}
        description = choice.describe(values)
        heading = Section("Prior", shown(description, 200))
        self._result: tuple[Any, Washout] | BaseException
        if may_be_slow or self._seconds > _NOTICEABLE:
            self._show([heading, Section("Verdict", "computing...")])
        start = time.perf_counter()
        try:
            prior = choice.build(**values)
            check = self._checker.check(prior, description, self.step.value)
            self._show(brief(check), picture(check))
            self._result = prior, check
        # A user's function may raise anything, and a notebook would hide a callback's error.
        except (Exception, KeyboardInterrupt) as error:
            self._result = error
            self._show([heading, Section("Error", _message(error), strong=True)])
            if isinstance(error, KeyboardInterrupt):
                raise
        self._seconds = time.perf_counter() - start

    def _require_result(self) -> tuple[Any, Washout]:
        if isinstance(self._result, InputError):
            raise self._result
        if isinstance(self._result, BaseException):
            raise PriorError(_message(self._result)) from self._result
        return self._result

    def _show(self, sections: list[Section], svg: str = "") -> None:
        self._sections, self._svg = sections, svg
        self.output.value = str(
            rendered("panel.html", name=self._name, result=as_html(sections), picture=svg)
        )

    @property
    def _name(self) -> str:
        return f"bvm-stored-{self.output.model_id}"

    def _ipython_display_(self) -> None:
        """Show the widget, then a plain copy that the widget hides wherever it can be drawn."""
        display(self.widget._repr_mimebundle_() | {"text/plain": "[sliders]"}, raw=True)
        copy = rendered(
            "stored_panel.html",
            name=self._name,
            result=as_html(self._sections),
            image=self._svg and as_image(self._svg),
        )
        display({"text/html": str(copy), "text/plain": repr(self)}, raw=True)

    def __repr__(self) -> str:
        return as_text(self._sections)


def _look() -> dict[str, Any]:
    return {"layout": {"width": "26em"}, "style": {"description_width": "6em"}}


def _options(value: Any, notches: Sequence[Any], label: Callable[[Any], str]) -> list[Any]:
    return [(label(notch), notch) for notch in sorted({value, *notches})]


def _move(slider: Any, value: Any, label: Callable[[Any], str]) -> None:
    notches = [notch for _, notch in slider.options]
    if value not in notches:
        slider.options = _options(value, notches, label)
    slider.value = value


def _message(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "The check was interrupted. Move a control to run it again."
    return f"The check of this prior failed with {type(error).__name__}: {shown(error, 300)}"
