"""A stable counting sort in three steps. Each part of the keys has its own run of `cursors`."""

from cupy_kernels.common import share
from cupy_kernels.runtime.language import Array
from cupy_kernels.runtime.launch import item_kernel


@item_kernel
def count_keys(part: int, keys: Array, count: int, cursors: Array) -> None:
    start, stop = share(part, len(cursors) // count, len(keys))
    for key in range(count):
        cursors[part * count + key] = 0
    for i in range(start, stop):
        cursors[part * count + keys[i]] += 1


@item_kernel
def scan_counts(_: int, count: int, cursors: Array, offsets: Array) -> None:
    total = 0
    for key in range(count):
        offsets[key] = total
        at = key
        while at < len(cursors):
            cursors[at], total = total, total + cursors[at]
            at += count
    offsets[count] = total


@item_kernel
def place_keys(part: int, keys: Array, count: int, cursors: Array, order: Array) -> None:
    start, stop = share(part, len(cursors) // count, len(keys))
    for i in range(start, stop):
        at = part * count + keys[i]
        slot = cursors[at]
        cursors[at], order[slot] = slot + 1, i
