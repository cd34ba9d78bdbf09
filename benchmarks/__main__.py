"""python -m benchmarks [PREFIX ...], such as `svm` or `logistic/tall`. Prints a Markdown table."""

import pickle
import sys
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

from benchmarks.workloads import WORKLOADS

KINDS = ("svm", "logistic", "embeddings/logistic", "embeddings/svm", "linear-svm", "predict")
KINDS += ("more-svm", "more-logistic", "ridge/", "ridge-cv/", "linear-svr/", "tuned-logistic/")
KINDS += ("machines", "grid-search")


def main(prefixes):
    names = [name for name in WORKLOADS if name.startswith(tuple(prefixes) or "")]
    if not names:
        sys.exit(f"No such workload. Choose from: {', '.join(WORKLOADS)}")
    results = {}
    times = "Workload | riskbound | Fastest peer | Ratio | Ours ÷ floor | Second core"
    print(f"| {times} | Peak MB, ours / peer's | Check |")
    print("|---" * 8 + "|")
    for name in names:
        load, race = WORKLOADS[name]
        with TemporaryDirectory() as folder:
            data_file = Path(folder) / "data"
            try:
                data_file.write_bytes(pickle.dumps(load()))
            except FileNotFoundError as error:
                print(f"{name} is skipped: {error}", file=sys.stderr)
                continue
            results[name] = race(data_file)
        print(_row(name, results[name]), flush=True)
    print()
    for kind in KINDS:
        if ratios := [result.ratio for name, result in results.items() if name.startswith(kind)]:
            print(f"{kind}: geometric mean {geometric_mean(ratios):.1f}×, least {min(ratios):.1f}×")
    return 0 if all(result.sound for result in results.values()) else 1


def _row(name, result):
    ours, peer = result.ours, result.peer
    cells = (
        name,
        f"{ours.seconds:.3g} s",
        f"{peer.seconds:.3g} s, {result.peer_name}",
        f"{result.ratio:.1f}×",
        f"{ours.seconds / ours.quality['floor']:.1f}" if "floor" in ours.quality else "",
        f"{result.one_core / ours.seconds:.2f}×" if result.one_core else "",
        f"{ours.megabytes:.0f} / {peer.megabytes:.0f}",
        result.evidence + ("" if result.sound else " **FAILED**"),
    )
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
