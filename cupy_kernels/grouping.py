"""Groups equal keys: a stable counting sort in three steps, and a hash table for whole rows.

In the sort, each part of the keys has its own run of `cursors`.
"""

from cupy_kernels.common import scramble, share
from cupy_kernels.runtime.language import Array, Scalar, f32, helper, lane_range, width
from cupy_kernels.runtime.launch import item_kernel, row_kernel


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


@item_kernel
def index_sorted(i: int, keys: Array, order: Array, offsets: Array, positions: Array) -> None:
    """Where key i starts among the sorted `keys`; and `order` as int32."""
    if i < len(order):
        positions[i] = order[i]
    if i < len(offsets):
        low, high = 0, len(keys)
        while low < high:
            middle = (low + high) >> 1
            if keys[middle] < i:
                low = middle + 1
            else:
                high = middle
        offsets[i] = low


@row_kernel
def expand_rows(
    row: int, offsets: Array, inverse_counts: Array, rows: Array, weights: Array
) -> None:
    """Gives each edge its row, and its weight in that row's mean."""
    start, stop = offsets[row], offsets[row + 1]
    weight = f32(1) / f32(max(stop - start, 1))
    inverse_counts[row] = weight
    for e in lane_range(start, stop):
        rows[e], weights[e] = row, weight


@row_kernel
def copy_rows(
    i: int, rows: Array, old_offsets: Array, old_sources: Array, offsets: Array, sources: Array
) -> None:
    shift = old_offsets[rows[i]] - offsets[i]
    for e in lane_range(offsets[i], offsets[i + 1]):
        sources[e] = old_sources[e + shift]


@item_kernel
def number_rows(_: int, rows: Array, table: Array, numbers: Array, firsts: Array) -> None:
    """Numbers the distinct rows as they appear. `table` is a power of two long, and full of -1."""
    count = 0
    for i in range(len(rows)):
        code = 0
        for column in range(width(rows)):
            code = scramble((code << 31) + rows[i, column])
        slot = code & (len(table) - 1)
        while table[slot] >= 0 and not same_rows(rows, i, table[slot]):
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot], numbers[i], firsts[count] = i, count, i
            count += 1
        else:
            numbers[i] = numbers[table[slot]]


@helper
def same_rows(rows: Array, i: Scalar, j: Scalar) -> Scalar:
    same = True
    for column in range(width(rows)):
        same = same & (rows[i, column] == rows[j, column])
    return same
