"""Run the benchmarks and print one Markdown table for each."""

import importlib
import sys
from pathlib import Path

import click

# The command-line names are released.
MODULE_BY_BENCHMARK = {
    "published": "published",
    "scale": "scale",
    "quality": "quality",
    "ablation": "ablation",
    "peers": "peers",
    "picture": "layout",
    "calibration": "calibration",
    "designs": "designs",
    "batch_verdicts": "batch_verdicts",
    "quality_control": "quality_control",
    "batches": "batch_correction",
    "prediction": "prediction",
    "prediction_designs": "prediction_designs",
    "markers": "markers",
    "sparse": "sparse",
    "speed": "speed",
    "regression": "regression",
    "reading": "reading",
    "features": "features",
    "pages": "pages",
    "explore": "explore",
    "display": "display",
    "classroom": "classroom",
    "stopping": "cancellation",
    "studies": "studies",
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(MODULE_BY_BENCHMARK)))
@click.option(
    "--data",
    "data_directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The directory of real data sets. Without it, those rows are omitted.",
)
def main(names, data_directory):
    """Run the benchmarks NAMES, or all. The exit status is 1 if a target is missed."""
    has_missed_target = False
    for name in names or MODULE_BY_BENCHMARK:
        print(f"\n## {name}\n\n| Measure | Result | Target |\n| --- | --- | --- |")
        module = importlib.import_module(f"benchmarks.{MODULE_BY_BENCHMARK[name]}")
        for row in module.run_benchmark(data_directory):
            print(row, flush=True)
            has_missed_target |= not row.is_met
    sys.exit(has_missed_target)


if __name__ == "__main__":
    main()
