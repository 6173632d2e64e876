"""`o3d-picasso report`."""

import csv
import io
import re
from argparse import Namespace
from pathlib import Path

from o3d_picasso.cli.sources import read_labelled
from o3d_picasso.console import say, show_table, warn
from o3d_picasso.errors import InputError
from o3d_picasso.inventory import COLUMNS, NO_AREAS, Inventory, cells_of
from o3d_picasso.inventory.standing import stand
from o3d_picasso.io import replacing, write_json
from o3d_picasso.io.comments import MARK
from o3d_picasso.io.files import check_ours, spreadsheet_text, start_of

BOM = "\ufeff"  # without which Excel does not read UTF-8
SIGNS = {  # how each kind of report starts
    ".csv": rf"\A({BOM})?{','.join(COLUMNS)}",
    ".json": r'\A{\s*"objects": \[\s*(\],\s*"counts"|{\s*"instance")',
    ".html": f'"generator" content="{MARK}, of a report"',
}


def run(flags: Namespace) -> int:
    if path := flags.output:
        _check_output(path, flags.force)
    scan = read_labelled(flags.result, flags)
    standing = stand(scan, must_be_sure=True)
    if standing.pose.changes(scan):
        warn(f"{scan.name} is taken to be {standing.pose}.")
    inventory = Inventory.of(standing)
    if not any(inventory.areas):
        warn(NO_AREAS)
    if not path:
        _show(inventory)
        return 0
    if path.suffix.lower() == ".json":
        write_json(path, inventory.as_json())
    else:
        if path.suffix.lower() == ".csv":
            text = _as_csv(inventory)
        else:
            from o3d_picasso.vis.report_page import report_page

            text = report_page(standing, inventory)
        with replacing(path) as file:
            file.write(text.encode())
    say(f"{path}: {len(inventory.objects)} objects")
    if standing.scan.instances is None:
        say("The scan has classes only. For objects too, predict with --model sstnet.")
    return 0


def _check_output(path: Path, force: bool) -> None:
    if not (sign := SIGNS.get(path.suffix.lower())):
        raise InputError(f"-o {path} must end in one of {' '.join(SIGNS)}")
    if not force:
        check_ours(path, lambda file: re.search(sign.encode(), start_of(file)), "report")


def _as_csv(inventory: Inventory) -> str:
    columns = [*COLUMNS, "storey"] if len(inventory.floors) > 1 else COLUMNS
    writer = csv.DictWriter(buffer := io.StringIO(), columns)
    writer.writeheader()
    writer.writerows(row | {"class": spreadsheet_text(row["class"])} for row in inventory.objects)
    return buffer.getvalue() if buffer.getvalue().isascii() else BOM + buffer.getvalue()


def _show(inventory: Inventory) -> None:
    if objects := inventory.objects:
        headings = [key.replace("confidence", "conf.") for key in objects[0]]
        show_table(headings, map(cells_of, objects), "Objects, in metres and degrees")
    storeys = range(len(inventory.floors)) if len(inventory.floors) > 1 else ()
    for storey in *storeys, None:
        counts, areas, footprint = inventory.summary(storey).values()
        rows = (
            [name, str(counts.get(name, "")), f"{areas[name]:.2f}" if name in areas else ""]
            for name in areas | counts
        )
        title = "Classes" if storey is None else f"Storey {storey + 1}"
        show_table(["class", "objects", "area, m²"], rows, title)
        if footprint:
            say(f"  Floor area in plan, with what furniture hid: about {footprint:.1f} m²")
