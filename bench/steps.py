"""Times `soapstone schedule`: beside pyAgrum, and up to a million interactions. Linux only.

    steps.py [--soapstone PATH]

A step sends a sample's verdicts, and reads the next sample. See docs/performance.md.
"""

import json
import re
import tempfile
import time
from pathlib import Path
from random import Random
from statistics import mean, median

from agrum import Network, random_context
from dialogue import Dialogue, Json, dialogue, parser, table

MODELS = ["or", "causal"]


def steps(scheduler: Dialogue, context: Json, count: int, more: Json) -> list[float]:
    """One sample in fifty fails."""
    samples, times = {sample["id"]: sample for sample in context["samples"]}, []
    reply = scheduler.ask(more)
    for step in range(count):
        ids = [one["id"] for one in samples[reply["next"][0]]["interactions"]]
        verdicts = dict.fromkeys(ids, "pass") | ({ids[-1]: "fail"} if step % 50 == 49 else {})
        started = time.perf_counter()
        reply = scheduler.ask({"verdicts": verdicts, **more})
        times.append(time.perf_counter() - started)
    return times


def beside_agrum(soapstone: str) -> None:
    context = random_context(Random(1), 100)
    network, times, error = Network(context), [], 0.0
    with dialogue(soapstone, context, "--model", "or", "--policy", "max-fitness") as scheduler:
        for sample in context["samples"][:50:10]:
            request = {"verdicts": {one["id"]: "pass" for one in sample["interactions"]}}
            reply = scheduler.ask({**request, "posteriors": True})
            started = time.perf_counter()
            network.tell(request)
            theirs = network.posteriors(network.elements)
            theirs |= {name: network.posteriors([name])[name] for name in reply["fitness"]}
            times.append(time.perf_counter() - started)
            ours = reply["faulty"] | reply["fitness"]
            error = max(error, *(abs(ours[name] - theirs[name]) for name in theirs))
    rows = [["pyAgrum", f"{median(times):.2f} s", ""]]
    for model in MODELS:
        for label, more in [("", {}), (", with all posteriors", {"posteriors": True})]:
            own = []
            for _ in range(9):
                with dialogue(soapstone, context, "--model", model) as scheduler:
                    own += steps(scheduler, context, 20, more)
            ratio = f"{median(times) / median(own):,.0f}"
            rows.append([f"`{model}`{label}", f"{median(own) * 1e6:.0f} µs", ratio])
    table(["A step at 100 samples", "Median", "Times faster"], rows)
    print(f"The largest difference from pyAgrum's posteriors is {error:.1e}.\n")


def at_scale(soapstone: str, folder: Path) -> None:
    rows, file, image = [], folder / "context.json", folder / "image.xml"
    for size in [10_000, 100_000, 1_000_000]:
        context = random_context(Random(size), size // 4, components=20)
        file.write_text(json.dumps(context))
        for model in MODELS:
            started = time.perf_counter()
            with dialogue(soapstone, file, "--model", model) as scheduler:
                scheduler.ask({})
                ready, times = time.perf_counter() - started, steps(scheduler, context, 1000, {})
                status = Path(f"/proc/{scheduler.pid}/status").read_text()
                scheduler.ask({"export": str(image)})
            peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024
            figures = [f"{ready:.2f} s", f"{mean(times) * 1e6:.0f} µs", f"{peak / 2**20:.0f} MiB"]
            each = [f"{total / size:,.0f}" for total in (peak, image.stat().st_size)]
            rows.append([f"`{model}`, {size:,}", *figures, *each])
    head = ["Interactions", "Read and compile", "Mean step", "Peak memory", "Bytes each"]
    table([*head, "XML image, bytes each"], sorted(rows, key=lambda row: row[0].split()[0]))


def main() -> None:
    soapstone = parser(__doc__).parse_args().soapstone
    beside_agrum(soapstone)
    with tempfile.TemporaryDirectory() as folder:
        at_scale(soapstone, Path(folder))


if __name__ == "__main__":
    main()
