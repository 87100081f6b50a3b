"""Times the HTML report beside the run that it is of, and then its page in Chromium. Linux only.

    report.py [--soapstone PATH] [--chromium PATH] [--samples N] [--passes N]

The run is the quickest kind: each sample is one call of 1 KB to nginx on loopback. The report is
written by `soapstone report`, from the journal. The page's figures go up to the next frame that is
drawn. Each figure but the run's is the median of the passes. See docs/performance.md.
"""

import tempfile
import time
from pathlib import Path
from statistics import median

from calls import BALANCE, Case, measure, nginx, shown, soapstone_project, write_answer
from dialogue import parser, table
from playwright.sync_api import Browser, sync_playwright

DRAWN = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
SEARCH = f"""async (query) => {{
  const field = document.querySelector("input[type=search]"), started = performance.now();
  field.value = query;
  field.dispatchEvent(new Event("input", {{ bubbles: true }}));
  await {DRAWN};
  return [(performance.now() - started) / 1e3, document.querySelectorAll(".row").length];
}}"""


def browse(browser: Browser, file: Path, samples: int) -> list[float]:
    """The seconds to load the page, for its first search, and for a later one."""
    with browser.new_page() as page:
        started = time.perf_counter()
        page.goto(file.as_uri())
        page.evaluate(DRAWN)
        times = [time.perf_counter() - started]
        for query, rows in [(f"statement/{samples}", 1), ("statement", min(samples, 25))]:
            seconds, found = page.evaluate(SEARCH, query)
            if found != rows:
                raise SystemExit(f"`{query}` lists {found} samples")
            times.append(seconds)
    return times


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--chromium", default="/usr/bin/chromium")
    options.add_argument("--samples", type=int, default=100_000)
    options.add_argument("--passes", type=int, default=3)
    arguments, rows = options.parse_args(), []
    program, case, passes = (
        arguments.soapstone,
        Case("", 1_000, arguments.samples),
        arguments.passes,
    )
    with (
        tempfile.TemporaryDirectory() as name,
        nginx(Path(name)) as port,
        sync_playwright() as tool,
    ):
        write_answer(Path(name, "answer.xml"), case.size)
        for label, balance in [("all pass", BALANCE), ("all fail", "9.99")]:
            folder, passing = Path(name, label), balance == BALANCE
            folder.mkdir()
            words = soapstone_project(folder, case, f"http://127.0.0.1:{port}/answer.xml", balance)
            run, file = measure([program, *words], passing).wall, folder / "report.html"
            command = [program, "report", str(folder), "--html", str(file)]
            written = median(measure(command, passing).wall for _ in range(passes))
            with tool.chromium.launch(executable_path=arguments.chromium) as browser:
                visits = [browse(browser, file, case.calls) for _ in range(passes)]
            rows.append(
                [
                    f"{case.calls:,}, {label}",
                    *(f"{seconds:.2f} s" for seconds in (run, written)),
                    f"{file.stat().st_size / 2**20:.1f} MiB",
                    *(shown(median(times)) for times in zip(*visits, strict=True)),
                ]
            )
    table(["Samples", "Run", "Report", "File", "Page loads", "First search", "Next search"], rows)


if __name__ == "__main__":
    main()
