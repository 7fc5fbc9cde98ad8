"""Unique ids, in forked children too."""

import random
import time

from langchain_toolmemory.runtime.forking import after_fork

# Not os.urandom, which gives up the GIL at each call; nor the shared generator, which a program may seed.
_random = random.Random()
after_fork(_random.seed)


def new_id() -> str:
    """Starts with the time, so that the index on ids grows at one end."""
    return f"{time.time_ns() // 1000:013x}{_random.getrandbits(48):012x}"
