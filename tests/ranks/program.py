"""Three ranks make all the calls, then two of them do, and each writes the outcomes to a file."""

import datetime
import os
import pickle
import sys
import time
import warnings
from pathlib import Path

import torch.distributed as dist

from tests.ranks.cases import CALLS, Seat, lose_the_last_rank

TIMEOUT = datetime.timedelta(seconds=120)


def outcome(call, seat):
    try:
        return call(seat)
    except Exception as error:
        return error


def run(rank):
    dist.init_process_group(
        "gloo", store=dist.FileStore("store", 3), rank=rank, world_size=3, timeout=TIMEOUT
    )
    pair = dist.new_group([1, 2], timeout=TIMEOUT)
    seats = [Seat(None, rank, 3), *([Seat(pair, rank - 1, 2)] if rank else [])]
    for seat in seats:
        outcomes = {name: outcome(call, seat) for name, call in CALLS.items()}
        Path(f"{seat.rank} of {seat.size}").write_bytes(pickle.dumps(outcomes))
    dist.barrier()
    start = time.monotonic()
    error = outcome(lose_the_last_rank, seats[0])
    Path(f"{rank} left").write_bytes(pickle.dumps((error, time.monotonic() - start)))


def main():
    warnings.simplefilter("error")
    children = []
    for rank in (1, 2):  # Forked, since the imports take as long as the calls.
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if child == 0:
            run(rank)
            os._exit(0)
        children.append(child)
    run(0)
    sys.stderr.flush()
    os._exit(any(os.waitpid(child, 0)[1] for child in children))


if __name__ == "__main__":
    main()
