"""Time every feature, beside the peers that are given. docs/speed.md holds the current figures."""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

PARTS = ("peers", "engine", "features", "editing", "viewing", "cohort")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--slide", type=Path, help="a real node slide, in place of a simulated one")
    parser.add_argument("--wsinfer", metavar="PYTHON", help="a Python with WSInfer 0.6.1 and tiffslide 2.5.1")
    parser.add_argument("--tiatoolbox", metavar="PYTHON", help="a Python with TIAToolbox 2.1")
    parser.add_argument("--inputs", type=Path, help="a folder in which to keep the simulated slides (3 GB)")
    parser.add_argument("--repeats", type=int, default=3, help="of each comparison with a peer")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    recipes = str(Path(__file__).resolve().parents[1] / "recipes")  # the simulators, for this process and its children
    sys.path.append(recipes)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), recipes]))
    with tempfile.TemporaryDirectory() as scratch:
        options.inputs = (options.inputs or Path(scratch)).resolve()
        options.inputs.mkdir(exist_ok=True)
        for part in options.only:
            print(f"\n{part}", flush=True)
            importlib.import_module(part).main(options)


if __name__ == "__main__":
    main()
