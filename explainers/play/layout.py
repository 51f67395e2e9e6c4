"""Lays out the page's controls, and connects each to its action."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gradio as gr
from gradio.components import Component

from datamodules.messages import UserError, counted
from explainers.core.records import AnyRow
from explainers.play import views
from explainers.play.actions import RUNNER_UP, Actions, Tab
from explainers.play.player import Values, safe_choices, safe_label

Changes = dict[Component, object]
"""The new value or properties of each component that an event changes."""

_TITLE = "<h1>Counterfoil</h1> <span>What is the smallest change to this {} that flips the classifier?</span>"
_USE_AS_INPUT_SCRIPT = """element.addEventListener("click", ({ target }) => {
    if (target.dataset.number) trigger("click", { number: Number(target.dataset.number) });
});"""
_EVENT_OPTIONS: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private", "concurrency_limit": None}


def _html(name: str, value: str = "", script: str | None = None) -> gr.HTML:
    return gr.HTML(value, elem_id=name, apply_default_css=False, js_on_load=script)


class Layout:
    """The page as Gradio components. `blocks` is what the server mounts."""

    def __init__(self, actions: Actions[AnyRow], target: int | None) -> None:
        self.actions, self.player = actions, actions.player
        # Otherwise Gradio summarises all events so far with pandas after each keystroke.
        os.environ["GRADIO_ANALYTICS_CACHE_FREQUENCY"] = str(2**62)
        with gr.Blocks(title="Counterfoil", analytics_enabled=False) as self.blocks:
            self.tab = gr.State(Tab())
            _html("title", _TITLE.format(self.player.noun))
            with gr.Row():
                with gr.Column(scale=5, min_width=300):
                    self.fields = self.player.fields()
                    self.next = gr.Button("Next example", size="sm", visible=len(actions.examples) > 1, elem_id="next")
                    self.prediction = _html("prediction")
                    self._add_controls(RUNNER_UP if target is None else target)
                with gr.Column(scale=6, min_width=300):
                    self.result = _html(
                        "result", views.notice("Counterfactuals will appear here."), _USE_AS_INPUT_SCRIPT
                    )
                    self.save = gr.Button(**self._save_button_state(Tab()), elem_id="save")
                    self.saved = _html("saved")
            self._connect()

    def _add_controls(self, target: int) -> None:
        player = self.player
        classes = [
            ("The runner-up", RUNNER_UP),
            *((safe_label(name), index) for index, name in enumerate(self.actions.classes)),
        ]
        with gr.Row():
            self.target = gr.Dropdown(classes, value=target, label="Target", elem_id="target", interactive=True)
            self.locked = gr.Dropdown(
                [],
                label=f"Locked {player.parts}",
                multiselect=True,
                allow_custom_value=True,
                visible=player.parts is not None,
                elem_id="locked",
                interactive=True,
            )
        with gr.Row():
            self.search = gr.Button("Explain", variant="primary", min_width=80, elem_id="search")
            self.audit = gr.Button("Audit", visible=player.auditor is not None, min_width=80, elem_id="audit")
            self.stop = gr.Button("Stop", interactive=False, min_width=80, elem_id="stop")

    def _connect(self) -> None:
        on = partial(gr.on, **_EVENT_OPTIONS)
        tab, fields, shown = self.tab, self.fields, [self.result, self.save, self.saved, self.stop]
        changes = [self.blocks.load, *(field.change for field in fields)]
        on(changes, self._predict, fields, [self.prediction, self.locked], trigger_mode="always_last")
        on(self.search.click, self._search, [tab, self.target, self.locked, *fields], shown, trigger_mode="multiple")
        if self.player.auditor:
            on(self.audit.click, self._audit, [tab, *fields], shown, trigger_mode="multiple")
        on(self.stop.click, self._stop, tab, shown)
        on(self.save.click, self._save, tab, shown)
        on(self.result.click, self._use_as_input, tab, [*fields, self.prediction])
        if self.actions.examples:
            on([self.blocks.load, self.next.click], self._next_example, tab, [*fields, self.prediction])

    def _predict(self, *values: object) -> Changes:
        choices = gr.update(choices=safe_choices(self.player.lockable(values)))
        return {self.prediction: self.actions.predict(values), self.locked: choices}

    def _search(self, tab: Tab, target: int, locked: list[object], *values: object) -> Iterator[Changes]:
        yield from (self._show_result(tab, html) for html in self.actions.search(tab, target, locked, values))

    def _audit(self, tab: Tab, *values: object) -> Iterator[Changes]:
        yield from (self._show_result(tab, html) for html in self.actions.audit(tab, values))

    def _stop(self, tab: Tab) -> Changes:
        return self._show_result(tab, self.actions.stop(tab) if tab.running else None)

    def _save(self, tab: Tab) -> Changes:
        try:
            message = self.actions.save(tab)
        except UserError as error:
            message = views.notice(error)
        return self._show_result(tab, None) | {self.saved: message}

    def _use_as_input(self, tab: Tab, click: gr.EventData) -> Changes:
        return self._fill_form(partial(self.actions.use_as_input, tab, int(click.number)))

    def _next_example(self, tab: Tab) -> Changes:
        return self._fill_form(partial(self.actions.next_example, tab))

    def _fill_form(self, values: Callable[[], Values]) -> Changes:
        try:
            return dict(zip(self.fields, values(), strict=True))
        except UserError as error:
            return {self.prediction: views.notice(error)}

    def _show_result(self, tab: Tab, html: str | None) -> Changes:
        """The changes that update the buttons, and that show `html` as the result unless it is None."""
        buttons: Changes = {
            self.save: gr.update(**self._save_button_state(tab)),
            self.stop: gr.update(interactive=tab.running),
        }
        return buttons if html is None else buttons | {self.result: html, self.saved: ""}

    @staticmethod
    def _save_button_state(tab: Tab) -> dict[str, Any]:
        which = f" the last {counted(len(tab.unsaved), 'result')}" if len(tab.unsaved) > 1 else ""
        return {"value": f"Save{which}", "interactive": bool(tab.unsaved)}
