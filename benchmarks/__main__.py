"""Runs benchmarks and prints their results as Markdown tables."""

import argparse
import compileall
import os
import warnings
from importlib import import_module
from pathlib import Path

# Before any peer is imported.
os.environ.update(MEM0_TELEMETRY="False", LANGSMITH_TRACING="false", HF_HUB_DISABLE_TELEMETRY="1")

NEEDS_NOTHING = ["recording", "caching", "prompting", "interfaces", "store", "soak", "tenants", "proxy", "fleet"]
NEEDS_DATA = ["traces", "choice", "retrieval", "recall", "fact_speed"]
NEEDS_MODEL = ["model_examples", "model_repair", "model_choice"]


def main() -> None:
    from benchmarks.harness import Bench

    warnings.filterwarnings("ignore", message=".* is in beta")

    # As pip does on installing. Otherwise start-up times would include compiling the source.
    compileall.compile_dir(Path(__file__).parent.parent / "langchain_toolmemory", quiet=1)
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NEEDS_NOTHING + NEEDS_DATA + NEEDS_MODEL)}")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    parser.add_argument("--model-url", help="an OpenAI-compatible server on this machine")
    options = parser.parse_args()
    possible = NEEDS_NOTHING + NEEDS_DATA * bool(options.data) + NEEDS_MODEL * bool(options.data and options.model_url)
    for name in options.names or possible:
        print(f"\n### {name}\n\n| Measure | Result | Target |\n|---|---|---|", flush=True)
        with Bench(options.data, options.model_url) as bench:
            for row in import_module(f"benchmarks.{name}").run(bench):
                print(
                    f"| {row.measure} | {row.result} | {row.target}{' **missed**' * (row.met is False)} |", flush=True
                )


if __name__ == "__main__":
    main()
