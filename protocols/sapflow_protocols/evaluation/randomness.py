"""One seed gives an independent stream for each use, so no result depends on what else is run."""

import zlib

import numpy as np


def generator(seed: int, use: str, number: int = 0) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(use.encode()), number, seed % 2**64])
