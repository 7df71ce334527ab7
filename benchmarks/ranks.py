"""Data-parallel training: mpiexec -n 2 python -m benchmarks.ranks --data FOLDER

Times one epoch of tagging on the first rank alone and then on all, each on one thread.
"""

import argparse
from functools import partial
from pathlib import Path

from mpi4py import MPI

import pyrnn
from benchmarks import datasets, report
from benchmarks.timing import seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    X, y = datasets.read_tagged(parser.parse_args().data / "ud_english_ewt", "train")
    comm, rows = MPI.COMM_WORLD, []
    pyrnn.set_num_threads(1)
    for batch_size in (32, 256):
        model, own = pyrnn.ManyToMany(epochs=1, batch_size=batch_size), slice(comm.rank, None, comm.size)
        alone = seconds(partial(model.fit, X, y)) if comm.rank == 0 else 0
        comm.Barrier()
        together = seconds(partial(model.fit, X[own], y[own], comm=comm))
        rows.append([batch_size, report.duration(alone), report.duration(together), report.times(alone / together)])
    if comm.rank == 0:
        report.table("One epoch of ud_english_ewt", ["`batch_size`", "1 rank", f"{comm.size} ranks", "speed-up"], rows)


if __name__ == "__main__":
    main()
