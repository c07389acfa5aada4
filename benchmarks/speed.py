"""bayes_pp beside PyMC + nutpie, as ratios within one run. docs/performance.md gives the method."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from generated import models
from sides import CORES, timed

SIDES = Path(__file__).with_name("sides.py")
MEASURES = ("wait", "rate", "process", "predict")


def run(folder, *arguments):
    """Seconds and output. Each process starts from a compile cache that knows only the warm-up model."""
    cache = folder / "cache"
    shutil.rmtree(cache, ignore_errors=True)
    if (folder / "primed").exists():
        shutil.copytree(folder / "primed", cache)
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={cache}", "NUMBA_CACHE_DIR": str(cache / "jit")}
    command = [sys.executable, *map(str, arguments)]
    seconds, done = timed(lambda: subprocess.run(command, env=environment, capture_output=True, text=True, check=False))
    if not done.stdout:
        raise RuntimeError(done.stderr)
    return seconds, done.stdout


def compare(folder, text, data, with_process):
    files = folder / "model.bpp", folder / "data.json"
    files[0].write_text(text, encoding="utf-8")
    files[1].write_text(json.dumps({name: np.asarray(values).tolist() for name, values in data.items()}))
    ours, peer = (json.loads(run(folder, SIDES, side, *files)[1].splitlines()[-1]) for side in ("ours", "peer"))
    if with_process:
        options = "--seed", 1, "--draws", 1000, "--cores", CORES
        ours["process"] = run(folder, "-m", "bayes_pp", "fit", *files, *options)[0]
        seconds, output = run(folder, SIDES, "peer_script", *files, peer["quickest"])
        peer["process"] = seconds - json.loads(output.splitlines()[-1])["not_charged"]
    return ours, peer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", default=["generated"], help='"generated", "examples" or a cases file')
    parser.add_argument("-k", default="", help="only models whose name contains this")
    parser.add_argument("--no-process", action="store_true", help="leave out the whole-process measure")
    options = parser.parse_args()
    ratios = {measure: [] for measure in MEASURES}
    print("| Model | Wait | Rate | Process | Predictive | Wait, s | ESS a second | Peer's adaptation |")
    print("| --- " * 8 + "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(folder, SIDES, "peer")
        (folder / "cache").rename(folder / "primed")
        for source in options.sources:
            for title, (text, data) in models(source).items():
                if options.k not in title:
                    continue
                ours, peer = compare(folder, text, data, not options.no_process)
                cells = []
                for measure in MEASURES:
                    if peer.get(measure):
                        ratio = peer[measure] / ours[measure]
                        ratios[measure].append(1 / ratio if measure == "rate" else ratio)
                    cells.append(f"{ratios[measure][-1]:.1f}" if peer.get(measure) else "")
                figures = f"{ours['wait']:.2f} / {peer['wait']:.1f} | {ours['rate']:,.0f} / {peer['rate']:,.0f}"
                print(f"| {title} | {' | '.join(cells)} | {figures} | {peer['best']} |", flush=True)
    for title, summary in (("Geometric mean", geometric_mean), ("Worst", min)):
        cells = [f"**{summary(found):.1f}**" if found else "" for found in ratios.values()]
        print(f"| **{title}** | {' | '.join(cells)} | | | |")


if __name__ == "__main__":
    main()
