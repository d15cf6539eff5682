"""This module maps voxels' integer keys to indices, in a hash table that numba kernels can use."""

import numpy as np

from position3d_ros.compiled import kernel, subroutine

_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


@subroutine()
def empty_table(most: int) -> np.ndarray:
    """Make a table for up to `most` keys. Each slot holds an index into the array of keys, or -1."""
    size = 16
    while size < 1.5 * most:
        size *= 2
    return np.full(size, -1, np.int32)


@subroutine(inline="always")
def slot_of(table: np.ndarray, keys: np.ndarray, key: int) -> np.int64:
    """Find the slot that holds the key's index, or the empty one where it belongs."""
    slot = np.int64((np.uint64(key) * _SCRAMBLE) >> np.uint64(34)) & (len(table) - 1)
    while table[slot] >= 0 and keys[table[slot]] != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


def sorted_numbers(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `np.unique` with its inverse, for keys from 0 up. It is faster where many repeat."""
    distinct, index, _ = number_keys(keys)
    order = np.argsort(distinct)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return distinct[order], rank[index]


@kernel("keys: N")
def number_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct keys as they first come, each key's index among those, and their table. Key -1 gets index -1."""
    table, distinct, index = empty_table(len(keys)), np.empty(len(keys), np.int64), np.full(len(keys), -1)
    count = 0
    for i, key in enumerate(keys):
        if i and key == keys[i - 1]:  # neighbouring pixels often share a voxel
            index[i] = index[i - 1]
        elif key >= 0:
            slot = slot_of(table, distinct, key)
            if table[slot] < 0:
                table[slot], distinct[count] = count, key
                count += 1
            index[i] = table[slot]
    return distinct[:count].copy(), index, table
