"""`o3d-picasso export`."""

from argparse import Namespace

from o3d_picasso.cli.sources import read_labelled
from o3d_picasso.console import say
from o3d_picasso.errors import InputError
from o3d_picasso.inference.saving import check_format, check_replaceable, save, save_parts


def run(flags: Namespace) -> int:
    source, target = flags.result, flags.output
    check_format(target)
    scan = read_labelled(source, flags)
    if target.exists() and target.samefile(source):
        raise InputError(f"{target} is the input, which is never overwritten: choose another -o")
    if not flags.force:
        check_replaceable(target)
    save(target, scan, flags.color)
    say(f"{target}: {len(scan.points):,} vertices")
    if flags.parts:
        count = save_parts(flags.parts / target.name, scan, flags.color, flags.force)
        say(f"{flags.parts}: {count} parts")
    return 0
