"""A window in which labels are corrected by clicking."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
import open3d as o3d
from jaxtyping import Float
from open3d.visualization import gui

from o3d_picasso.console import say
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.io.palette import class_colors, group_colors
from o3d_picasso.io.parts import NO_LABEL
from o3d_picasso.vis.corrections import Corrections
from o3d_picasso.vis.layers import Heights, Layer, colored
from o3d_picasso.vis.window import SceneWindow, choice, section

HIGHLIGHT = np.array([1.0, 0.0, 1.0])
CLICK, REACH = 4, 8  # pixels that the mouse may move in a click, and that it may miss a point by
OBJECTS, SUPERPOINTS = "Select objects", "Select superpoints"
HINT = "Click to select. Shift-click or\nShift-drag adds. Then choose\na class."


class Editor(SceneWindow):
    """`scans` opens each scan for correcting when it is first chosen."""

    def __init__(self, scans: Mapping[str, Callable[[], Corrections]]) -> None:
        self.scans, self.name = scans, next(iter(scans))
        self.opened = {self.name: scans[self.name]()}
        super().__init__()
        self.pressed, self.is_control_down, self.may_close = (0, 0), False, False
        self.picker = lru_cache(1)(lambda work, heights: Picker(work.standing.scan, heights))
        self.scan_choice = choice(scans, self.show_scan)
        self.color_choice = choice(["classes", "instances", "colour"], lambda _: self.redraw())
        self.mode_choice = choice([OBJECTS, SUPERPOINTS], lambda _: self.redraw())
        self.status, self.classes = gui.Label(""), gui.WidgetProxy()
        for widget in self.scan_choice, self.color_choice, self.cut_choice, self.mode_choice:
            self.panel.add_child(widget)
        self.object_buttons = _row(
            {"Merge": self.make_object, "Split off": self.make_object, "No object": self.dissolve}
        )
        self.panel.add_child(self.object_buttons)
        self.panel.add_child(_row({"Undo": self.undo, "Redo": self.redo, "Save": self.save}))
        self.panel.add_child(self.classes)
        self.panel.add_child(self.status)
        self.view.set_on_mouse(self._on_mouse)
        self.window.set_on_key(self._on_key)
        self.window.set_on_close(self._on_close)
        self.show_scan(self.name)

    @property
    def work(self) -> Corrections:
        return self.opened[self.name]

    def show_scan(self, name: str) -> None:
        """What is unsaved in the last scan is kept."""
        try:
            self.opened[name] = self.opened.get(name) or self.scans[name]()
        except InputError as error:
            self.scan_choice.selected_text = self.name
            self.window.show_message_box("This scan cannot be opened", str(error))
            return
        self.name, names, rows = name, self.opened[name].class_names, gui.Vert(2)
        self.selected = np.zeros(len(self.work.labels), bool)
        for label, color in zip(
            [*range(len(names)), -1], class_colors(names).tolist(), strict=True
        ):
            button = _button([*names, NO_LABEL][label], partial(self.assign, label))
            rows.add_child(self.swatched([color], button))
        self.classes.set_widget(rows)
        self.frame(self._layer())
        self.redraw()

    def select(self, vertex: int | None, adds: bool = False) -> None:
        """What lies at `vertex`. Adding what is already selected takes it out."""
        if not adds:
            self.selected[:] = False
        if vertex is not None:
            by_object = self.mode_choice.selected_text == OBJECTS
            part = self.work.object_at(vertex) if by_object else self.work.superpoint_at(vertex)
            self.selected[part] = not self.selected[vertex]
        self.redraw()

    def assign(self, label: int) -> None:
        self._edit(partial(self.work.assign, self.selected, label))

    def make_object(self) -> None:
        self._edit(partial(self.work.make_object, self.selected))

    def dissolve(self) -> None:
        self._edit(partial(self.work.dissolve, self.selected))

    def undo(self) -> None:
        self._edit(self.work.undo)

    def redo(self) -> None:
        self._edit(self.work.redo)

    def save(self) -> None:
        self._edit(partial(_save, self.work))

    def redraw(self) -> None:
        work, count = self.work, int(self.selected.sum())
        for button in self.object_buttons.get_children():
            button.enabled = count > 0
        state = "Unsaved changes" if not work.is_saved else "Saved" if work.target.exists() else ""
        if count:
            label = np.bincount(work.labels[self.selected] + 1).argmax()
            hint = f"{count:,} vertices selected,\nmostly {[NO_LABEL, *work.class_names][label]}."
        self.status.text = f"{hint if count else HINT}\n{state}"
        self.draw(self._layer())

    def _layer(self) -> Layer:
        work, kind = self.work, self.color_choice.selected_text
        if kind == "colour" and work.standing.scan.colors is not None:
            colors = work.standing.scan.colors.copy()
        elif kind == "instances":
            colors = group_colors(work.instances)
        else:
            colors = class_colors(work.class_names)[work.labels]
        if self.mode_choice.selected_text == SUPERPOINTS:  # each gets a shade of its own
            colors *= (0.7 + 0.3 * (work.superpoints * 0.618034 % 1))[:, None]
        colors[self.selected] = 0.2 * colors[self.selected] + 0.8 * HIGHLIGHT
        return colored(work.standing, colors)

    def _edit(self, action: Callable[[], None]) -> None:
        try:
            action()
        except InputError as error:
            self.window.show_message_box("That did not work", str(error))
        else:
            self.selected[:] = False
        self.redraw()

    def _on_mouse(self, event: Any) -> Any:
        """A click selects, and a drag turns the view. With Shift, both add to the selection."""
        place, kinds = (
            (event.x - self.view.frame.x, event.y - self.view.frame.y),
            gui.MouseEvent.Type,
        )
        adds = event.is_modifier_down(gui.KeyModifier.SHIFT)
        has_moved = np.hypot(*np.subtract(place, self.pressed)) >= CLICK
        if event.type == kinds.BUTTON_DOWN:
            self.pressed = place
        elif event.type == kinds.BUTTON_UP and not has_moved:
            self.select(self._vertex_at(*place), adds)
        elif event.type == kinds.DRAG and adds:
            vertex = self._vertex_at(*place) if has_moved else None
            if vertex is not None and not self.selected[vertex]:
                self.select(vertex, adds)
            return gui.Widget.EventCallbackResult.CONSUMED
        return gui.Widget.EventCallbackResult.IGNORED

    def _vertex_at(self, x: float, y: float) -> int | None:
        camera, frame = self.view.scene.camera, self.view.frame
        pose, lens = camera.get_model_matrix(), camera.get_projection_matrix()
        across, up = 2 * x / frame.width - 1, 1 - 2 * y / frame.height
        direction = pose[:3, :3] @ [across / lens[0, 0], up / lens[1, 1], -1]
        picker = self.picker(self.work, self.heights)
        return picker.first_hit(pose[:3, 3], direction, 2 * REACH / lens[1, 1] / frame.height)

    def _on_key(self, event: Any) -> bool:
        is_down = event.type == gui.KeyEvent.Type.DOWN
        if event.key in (gui.KeyName.LEFT_CONTROL, gui.KeyName.RIGHT_CONTROL, gui.KeyName.META):
            self.is_control_down = is_down
        shortcuts = {gui.KeyName.Z: self.undo, gui.KeyName.Y: self.redo, gui.KeyName.S: self.save}
        action = next((each for key, each in shortcuts.items() if event.key == key), None)
        if action and is_down and self.is_control_down:
            action()
            return True
        return False

    def _on_close(self) -> bool:
        unsaved = {name: work for name, work in self.opened.items() if not work.is_saved}
        if self.may_close or not unsaved:
            return True

        def finish(action: Callable[[Corrections], None]) -> None:
            self.window.close_dialog()
            try:
                for work in unsaved.values():
                    action(work)
            except InputError as error:
                self.window.show_message_box("That did not work", str(error))
            else:
                self.may_close = True
                gui.Application.instance.quit()

        question = gui.Vert(self.em, gui.Margins(*[self.em] * 4))
        question.add_child(gui.Label(f"There are unsaved changes in {', '.join(unsaved)}."))
        answers = {
            "Save and close": partial(finish, _save),
            "Discard": partial(finish, Corrections.discard_draft),
            "Cancel": self.window.close_dialog,
        }
        question.add_child(_row(answers))
        dialog = gui.Dialog("Unsaved changes")
        dialog.add_child(question)
        self.window.show_dialog(dialog)
        self.window.post_redraw()
        return False


def _row(actions: Mapping[str, Callable[[], None]]) -> Any:
    row = gui.Horiz(4)
    for name, action in actions.items():
        row.add_child(_button(name, action))
    return row


def _button(name: str, action: Callable[[], None]) -> Any:
    button = gui.Button(name)
    button.vertical_padding_em, button.horizontal_padding_em = 0.1, 0.4
    button.set_on_clicked(action)
    return button


def _save(work: Corrections) -> None:
    work.save()
    say(f"Saved {work.target}")


class Picker:
    """Finds the vertex under the mouse, among those that a cut leaves."""

    def __init__(self, scan: Scan, heights: Heights) -> None:
        self.shown, self.index = section(Scan(scan.points, scan.faces), heights)
        self.scene, self.faces = o3d.t.geometry.RaycastingScene(), self.shown.triangles
        if len(self.faces):
            self.scene.add_triangles(self.shown.points.astype("f4"), self.faces.astype("u4"))

    def first_hit(
        self, eye: Float[np.ndarray, "3"], direction: Float[np.ndarray, "3"], spread: float
    ) -> int | None:
        """The vertex where a ray meets a mesh, or a cloud's nearest within the angle `spread` of it."""
        if len(self.faces):
            hit = self.scene.cast_rays(np.array([[*eye, *direction]], np.float32))
            (u, v), face = hit["primitive_uvs"].numpy()[0], hit["primitive_ids"].numpy()[0]
            return (
                self.faces[face, np.argmax([1 - u - v, u, v])] if face < len(self.faces) else None
            )
        offsets, direction = self.shown.points - eye, direction / np.linalg.norm(direction)
        depths = offsets @ direction
        near = np.flatnonzero(
            np.linalg.norm(np.cross(offsets, direction), axis=1) < spread * depths
        )
        return self.index[near[depths[near].argmin()]] if len(near) else None
