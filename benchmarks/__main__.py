"""Every speed target beside its baseline: `python -m benchmarks`. See its README."""

import argparse
import importlib
import os
import platform
import tempfile
from pathlib import Path

import torch
from platformdirs import user_cache_dir

from benchmarks.bench import Bench

CASES = (
    "steps",
    "photos",
    "features",
    "augmentation",
    "dac",
    "grid",
    "turn",
    "orchestration",
    "scale",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("cases", nargs="*", help=f"some of {', '.join(CASES)} and soak")
parser.add_argument("--data-dir", type=Path, default=os.environ.get("DABENCH_DATA"))
parser.add_argument("--pacs", type=Path, help="PACS as published, for the cases on photos")
parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="for steps and dac")
parser.add_argument("--rounds", type=int, help="paired measurements per case")
options = parser.parse_args()
if unknown := set(options.cases) - {*CASES, "soak"}:
    parser.error(f"there is no case {min(unknown)}")

data = (options.data_dir or Path(user_cache_dir("dabench"))).resolve()
with tempfile.TemporaryDirectory() as scratch:
    bench = Bench(data, Path(scratch), options.device, options.pacs, options.rounds)
    print(f"{platform.machine()}, {bench.cores} cores, torch {torch.__version__}, {bench.device}")
    for case in options.cases or CASES:
        importlib.import_module(f"benchmarks.{case}").main(bench)
