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
from explainers.play.actions import RUNNER_UP, RUNNER_UP_NAME, Actions
from explainers.play.player import Values, safe_choices, safe_label
from explainers.play.tabs import Tab

Changes = dict[Component, object]
"""The new value or properties of each component that an event changes."""

_TITLE = "<h1>Counterfoil</h1> <span>What is the smallest change to this {} that flips the classifier?</span>"
_USE_AS_INPUT_SCRIPT = """element.addEventListener("click", ({ target }) => {
    if (target.dataset.number) trigger("click", { number: Number(target.dataset.number) });
});"""
_TOKEN_SCRIPT = "() => (sessionStorage.counterfoil ??= crypto.getRandomValues(new Uint32Array(4)).join())"
"""Gives the tab's token. Gradio reloads the page after a lost connection, and its own state would be gone then."""
_NO_RESULT = "Counterfactuals will appear here."
_STREAMED: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private", "concurrency_limit": None}
_DIRECT = _STREAMED | {"queue": False}
"""For an event with one answer. Gradio's queue loses the answer to an event that begins just as the last one ends."""


def _html(name: str, value: str = "", script: str | None = None) -> gr.HTML:
    return gr.HTML(value, elem_id=name, apply_default_css=False, js_on_load=script)


class Layout:
    """The page as Gradio components. `blocks` is what the server mounts."""

    def __init__(self, actions: Actions[AnyRow], target: int | None) -> None:
        self.actions, self.player = actions, actions.player
        # Otherwise Gradio summarises all events so far with pandas after each keystroke.
        os.environ["GRADIO_ANALYTICS_CACHE_FREQUENCY"] = str(2**62)
        with gr.Blocks(title="Counterfoil", analytics_enabled=False) as self.blocks:
            self.token = gr.Textbox(visible="hidden")
            _html("title", _TITLE.format(self.player.noun))
            with gr.Row():
                with gr.Column(scale=5, min_width=300):
                    self.fields = self.player.fields()
                    with gr.Row(visible=len(actions.examples) > 1, elem_id="examples"):
                        self.previous = gr.Button("Previous", size="sm", min_width=70, elem_id="previous")
                        self.place = _html("place")
                        self.next = gr.Button("Next", size="sm", min_width=70, elem_id="next")
                    self.prediction = _html("prediction")
                    self._add_controls(RUNNER_UP if target is None else target)
                with gr.Column(scale=6, min_width=300):
                    self.result = _html("result", views.notice(_NO_RESULT), _USE_AS_INPUT_SCRIPT)
                    self.save = gr.Button(**self._save_button_state(Tab()), elem_id="save")
                    self.saved = _html("saved")
            self._connect()

    def _add_controls(self, target: int) -> None:
        player = self.player
        classes = [
            (RUNNER_UP_NAME, RUNNER_UP),
            *((safe_label(name), index) for index, name in enumerate(self.actions.classes)),
        ]
        with gr.Row():
            self.target = gr.Dropdown(
                classes,
                value=target,
                label="Target",
                allow_custom_value=True,
                min_width=260,
                elem_id="target",
                interactive=True,
            )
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
        on, stream = partial(gr.on, **_DIRECT), partial(gr.on, trigger_mode="multiple", **_STREAMED)
        token, fields, shown = self.token, self.fields, [self.result, self.save, self.saved, self.stop]
        form, predicted = [*fields, self.prediction, self.place], [self.prediction, self.locked, *shown]
        self.blocks.load(self._load, token, [token, *form, *shown], js=_TOKEN_SCRIPT, **_DIRECT)
        # One event makes every prediction, the first one too, so that no earlier answer arrives after a later one.
        changes = [token.change, self.target.change, *(field.change for field in fields)]
        on(changes, self._predict, [token, self.target, *fields], predicted, trigger_mode="always_last")
        stream(self.search.click, self._search, [token, self.target, self.locked, *fields], shown)
        if self.player.auditor:
            stream(self.audit.click, self._audit, [token, self.locked, *fields], shown)
        on(self.stop.click, self._stop, token, shown)
        on(self.save.click, self._save, token, shown)
        on(self.result.click, self._use_as_input, token, form)
        for button, step in ((self.previous, -1), (self.next, 1)) if self.actions.examples else ():
            on(button.click, partial(self._step_to_example, step), token, form)

    def _load(self, token: str) -> Changes:
        """The first example for a new tab, and for a reloaded one all that it had."""
        tab, changes = self.actions.tab(token), Changes({self.token: token})
        if tab.values is None:
            return changes | (self._step_to_example(1, token) if self.actions.examples else {})
        changes |= dict(zip(self.fields, tab.values, strict=True))
        changes |= {self.place: self.actions.place(tab)} if self.actions.examples else {}
        return changes | self._show_result(tab, self.actions.reopen(tab))

    def _predict(self, token: str, target: object, *values: object) -> Changes:
        tab, changes = self.actions.tab(token), Changes()
        if token and self.actions.change_input(tab, values):
            changes = self._show_result(tab, views.notice(_NO_RESULT))
        choices = gr.update(choices=safe_choices(self.player.lockable(values)))
        return changes | {self.prediction: self.actions.predict(tab, target, values), self.locked: choices}

    def _search(self, token: str, target: object, locked: list[object], *values: object) -> Iterator[Changes]:
        tab = self.actions.tab(token)
        yield from (self._show_result(tab, html) for html in self.actions.search(tab, target, locked, values))

    def _audit(self, token: str, locked: list[object], *values: object) -> Iterator[Changes]:
        tab = self.actions.tab(token)
        yield from (self._show_result(tab, html) for html in self.actions.audit(tab, locked, values))

    def _stop(self, token: str) -> Changes:
        tab = self.actions.tab(token)
        return self._show_result(tab, self.actions.stop(tab) if tab.running else None)

    def _save(self, token: str) -> Changes:
        tab = self.actions.tab(token)
        try:
            message = self.actions.save(tab)
        except UserError as error:
            message = views.notice(error)
        return self._show_result(tab, None) | {self.saved: message}

    def _use_as_input(self, token: str, click: gr.EventData) -> Changes:
        return self._fill_form(partial(self.actions.use_as_input, self.actions.tab(token), int(click.number)))

    def _step_to_example(self, step: int, token: str) -> Changes:
        tab = self.actions.tab(token)
        return self._fill_form(partial(self.actions.step_to_example, tab, step)) | {self.place: self.actions.place(tab)}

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
