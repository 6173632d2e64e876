"""A scan's labels while they are being corrected: the edits, their history, and saving."""

from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Bool, Int
from scipy import sparse

from o3d_picasso import ops
from o3d_picasso.errors import InputError
from o3d_picasso.inventory.standing import stand
from o3d_picasso.io import Scan, read_scan, replacing, write_scan
from o3d_picasso.io.formats import reading
from o3d_picasso.io.palette import STRUCTURE, class_names_of
from o3d_picasso.io.scan import numbered
from o3d_picasso.vis.layers import superpoints_of

NOTE = "corrected from"
NEIGHBOURS = 6  # that a point of a cloud touches

Mask = Bool[np.ndarray, "N"]
Edit = tuple[Int[np.ndarray, "K"], Int[np.ndarray, "2 K"]]  # vertices, their labels and instances


class Corrections:
    """Edits apply to the vertices of `standing.scan`. Each is written to a draft at once.

    So the work outlasts a crash: opening the same scan for the same `target` takes the draft up.
    """

    def __init__(self, scan: Scan, target: Path) -> None:
        self.target, self.draft = target, target.with_name(f".{target.stem}.draft.npz")
        self.original, self.standing = scan, stand(scan)
        self.class_names = tuple(class_names_of(scan))
        shown = self.standing.scan
        self.has_objects = shown.instances is not None
        instances = shown.distinct_instances()
        none = np.full(len(shown.points), -1, np.int32)
        self.state = np.stack(
            [shown.vertex_labels().clip(min=-1), none if instances is None else instances]
        )
        self.instances[self.labels < 0] = -1
        self.saved = self.state.copy()
        self.superpoints = numbered(superpoints_of(shown)) + 1
        self.edges = _edges(shown)
        self.undone, self.done = list[Edit](), list[Edit]()
        self.digest = sha256(scan.points.tobytes() + repr(self.class_names).encode()).hexdigest()
        if self.draft.exists():
            self._take_up_draft()

    @property
    def labels(self) -> Int[np.ndarray, "N"]:
        return self.state[0]

    @property
    def instances(self) -> Int[np.ndarray, "N"]:
        return self.state[1]

    @property
    def is_saved(self) -> bool:
        return bool((self.state == self.saved).all())

    def superpoint_at(self, vertex: int) -> Mask:
        return self.superpoints == self.superpoints[vertex]

    def object_at(self, vertex: int) -> Mask:
        """Its object, or else the connected patch of its class."""
        if self.instances[vertex] >= 0:
            return self.instances == self.instances[vertex]
        patches = self._patches((self.labels == self.labels[vertex]) & (self.instances < 0))
        return patches == patches[vertex]

    def assign(self, selected: Mask, label: int) -> None:
        """Gives the vertices a class, or with -1 none.

        Whole objects stay objects. Each other connected piece joins an object of that class that it
        touches, or else becomes a new one, unless that class has no objects, as walls have none.
        """
        instances = np.where(selected, -1, self.instances)
        if self._has_objects(label):
            is_whole = ~np.isin(self.instances, instances)
            stays = selected & (is_whole | (self.labels == label))
            instances[stays] = self.instances[stays]
            is_loose = selected & (instances < 0)
            pieces = numbered(np.where(is_loose, self._patches(is_loose), -1))
            ids = self._new_id() + np.arange(pieces.max() + 1)
            is_host = (instances >= 0) & (selected | (self.labels == label))
            for a, b in self.edges, self.edges[::-1]:
                touching = is_loose[a] & is_host[b]
                ids[pieces[a[touching]]] = instances[b[touching]]
            instances[is_loose] = ids[pieces[is_loose]]
        self._change(selected, label, instances[selected])

    def make_object(self, selected: Mask) -> None:
        """Merges objects into one, or splits a part off. It takes the commonest class among them."""
        labels = self.labels[selected]
        if not (labels >= 0).any():
            raise InputError("Give it a class first.")
        self._change(selected, int(np.bincount(labels[labels >= 0]).argmax()), self._new_id())

    def dissolve(self, selected: Mask) -> None:
        """The vertices keep their class, but belong to no object."""
        self._change(selected, self.labels[selected], -1)

    def undo(self) -> None:
        if self.done:
            self._apply(self.done.pop(), self.undone)

    def redo(self) -> None:
        if self.undone:
            self._apply(self.undone.pop(), self.done)

    def save(self) -> None:
        """Writes the file's own vertices with these labels. With no confidences it is no prediction."""
        check_target(self.target, self.original)
        state = np.full((2, len(self.standing.kept)), -1, np.int32)
        state[:, self.standing.kept] = self.labels, numbered(self.instances)
        instances = state[1] if self.has_objects or (state[1] >= 0).any() else None
        scan = replace(
            self.original, labels=state[0], instances=instances, face_labels=None, confidences=None
        )
        scan.notes.setdefault(NOTE, Path(scan.name).name)
        write_scan(self.target, scan)
        self.saved = self.state.copy()
        self.discard_draft()

    def discard_draft(self) -> None:
        self.draft.unlink(missing_ok=True)

    def _patches(self, among: Mask) -> Int[np.ndarray, "N"]:
        """A number for each connected patch of these vertices."""
        a, b = self.edges[:, among[self.edges].all(0)]
        graph = sparse.coo_array((np.ones(len(a), bool), (a, b)), (len(among),) * 2)
        return sparse.csgraph.connected_components(graph, directed=False)[1]

    def _has_objects(self, label: int) -> bool:
        if label < 0 or not (self.has_objects or (self.instances >= 0).any()):
            return False
        is_structure = self.class_names[label].casefold() in STRUCTURE
        return not is_structure or bool((self.instances[self.labels == label] >= 0).any())

    def _new_id(self) -> int:
        return int(self.instances.max()) + 1

    def _change(
        self, selected: Mask, labels: int | np.ndarray, instances: int | np.ndarray
    ) -> None:
        vertices = np.flatnonzero(selected)
        values = np.empty((2, len(vertices)), np.int32)
        values[0], values[1] = labels, instances
        if (values != self.state[:, vertices]).any():
            self.undone.clear()
            self._apply((vertices, values), self.done)

    def _apply(self, edit: Edit, history: list[Edit]) -> None:
        vertices, values = edit
        history.append((vertices, self.state[:, vertices]))
        self.state[:, vertices] = values
        if self.is_saved:
            self.discard_draft()
        else:
            with replacing(self.draft) as file:
                np.savez(file, state=self.state, digest=self.digest)

    def _take_up_draft(self) -> None:
        with reading(self.draft), np.load(self.draft) as draft:
            state, digest = draft["state"], draft["digest"].item()
        if digest != self.digest or state.shape != self.state.shape:
            raise InputError(
                f"{self.draft} holds unsaved corrections of another scan, or for other classes:"
                " save those, or delete that file"
            )
        self._apply((np.arange(state.shape[1]), state), self.done)


def check_target(target: Path, scan: Scan) -> Scan | None:
    """The earlier correction of `scan` that `target` holds. Anything else there is an error."""
    if not target.exists():
        return None
    if Path(scan.name).exists() and target.samefile(scan.name):
        raise InputError(
            f"{target} is the original, which is never overwritten: give another --edit"
        )
    earlier = read_scan(target)
    if NOTE not in earlier.notes or not np.array_equal(earlier.points, scan.points, equal_nan=True):
        raise InputError(
            f"{target} is not an earlier correction of {scan.name}, and would be overwritten:"
            " give another --edit"
        )
    return replace(earlier, name=scan.name)


def _edges(scan: Scan) -> Int[np.ndarray, "2 E"]:
    """Pairs of vertices that touch: those of a face, and those that are nearest to each other."""
    count = 1 if len(scan.triangles) else NEIGHBOURS  # in a mesh, a seam's twin or a loose vertex's
    near = ops.knn_search(torch.from_numpy(scan.points), count + 1).sources.numpy()
    own = np.arange(len(scan.points), dtype=np.int32).repeat(len(near) // len(scan.points))
    sides = scan.triangles.ravel(), np.roll(scan.triangles, 1, 1).ravel()
    return np.concatenate([sides, [own, near]], 1)
