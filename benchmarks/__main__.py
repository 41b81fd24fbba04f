"""`python -m benchmarks [PART]...` runs notescore beside its peers and rewrites their rows in docs/performance.md."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.results import run_part
from benchmarks.table import as_markdown, record

PARTS = (
    "encoder",
    "training_step",
    "small_step",
    "scoring",
    "scoring_larger",
    "cold_start",
    "scaling",
    "orchestration",
)
ON_REQUEST = ("school", "serving", "copies", "zero")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"default: {' '.join(PARTS)}; also {' '.join(ON_REQUEST)}"
    )
    parser.add_argument("--no-write", action="store_true", help="only print the results")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - {*PARTS, *ON_REQUEST}:
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS + ON_REQUEST)}")
    for part in arguments.parts or PARTS:
        print(f"Running {part}", flush=True)
        # A process for each part, so that none inherits another's memory, threads or compiled code.
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as child:
            hardware, results = child.submit(run_part, part).result()
        print(as_markdown(results), end="\n\n", flush=True)
        if not arguments.no_write:
            record(hardware, part, results)


if __name__ == "__main__":
    main()
