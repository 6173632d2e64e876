"""A window with a shaded scan, a legend, and switches for the scan and its layer."""

from collections.abc import Callable, Mapping

from open3d.visualization import gui

from o3d_picasso.errors import InputError
from o3d_picasso.vis.layers import Layers
from o3d_picasso.vis.window import SceneWindow, choice, offer


class Viewer(SceneWindow):
    """`scans` makes each scan's layers when it is chosen."""

    def __init__(self, scans: Mapping[str, Callable[[], Layers]], layer: str = "classes") -> None:
        self.scans, self.layers, self.wanted = scans, next(iter(scans.values()))(), layer
        super().__init__()
        self.layer_choice, self.legend = choice([], self.show_layer), gui.WidgetProxy()
        for widget in (
            choice(scans, self.show_scan),
            self.layer_choice,
            self.cut_choice,
            self.legend,
        ):
            self.panel.add_child(widget)
        self._open()

    def show_scan(self, name: str) -> None:
        try:
            self.layers = self.scans[name]()
        except InputError as error:
            self.window.show_message_box("This scan cannot be shown", str(error))
        else:
            self._open()

    def show_layer(self, name: str) -> None:
        self.layer_choice.selected_text = self.wanted = name
        self.redraw()

    def redraw(self) -> None:
        layer, rows = self.layers[self.wanted](), gui.Vert(2)
        for name, colors in layer.legend.items():
            rows.add_child(self.swatched(colors, gui.Label(name)))
        self.legend.set_widget(rows)
        self.draw(layer)

    def _open(self) -> None:
        offer(self.layer_choice, self.layers)
        self.frame(self.layers["colour"]())
        self.show_layer(self.wanted if self.wanted in self.layers else "colour")
