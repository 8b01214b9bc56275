"""The random order of links under which a forest is the minimum spanning forest.

A link's key is -ln(u) / weight, with u hashed from the seed, the tree's number and the two names. Keys
are kept in single precision, and the hash itself settles their ties.
"""

import math
from hashlib import blake2b

import numpy as np

from sapflow.compiled import Array, helper
from sapflow.graph.links import Links, scramble


def salt_of(seed: int, tree: int) -> int:
    return int.from_bytes(blake2b(f"{seed} {tree}".encode(), digest_size=8).digest(), "little", signed=True)


@helper
def pair_hash(name_hashes: Array, a: int, b: int) -> int:
    first, second = name_hashes[a], name_hashes[b]
    return scramble(scramble(min(first, second)) + max(first, second))


@helper
def key_from(pair: int, salt: int, weight: float) -> float:
    bits = np.uint64(scramble(np.uint64(pair) + np.uint64(salt))) >> np.uint64(12)  # type: ignore[arg-type]
    return np.float64(np.float32(-math.log((np.int64(bits) + 0.5) * 2.0**-52) / weight))


@helper
def rank_of(key: float) -> int:
    """A positive 32-bit integer that is the greater, the less the key. So 0 can stand for no link."""
    return 0x7FFFFFFF - int(np.float32(key).view(np.int32))


@helper
def key_of(links: Links, link: int, salt: int) -> float:
    record = links.records[link]
    return key_from(pair_hash(links.name_hashes, record.ends[0], record.ends[1]), salt, record.weight)


@helper
def wins_tie(links: Links, link: int, other: int) -> bool:
    """Whether `link` comes before another of the same key."""
    ends, rival = links.records[link].ends, links.records[other].ends
    return pair_hash(links.name_hashes, ends[0], ends[1]) < pair_hash(links.name_hashes, rival[0], rival[1])
