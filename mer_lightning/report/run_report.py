"""What a finished run shows."""

from mer_lightning.io import layout
from mer_lightning.launch.local import Result
from mer_lightning.report.page import write_comparison
from mer_lightning.report.text import print_metrics
from mer_lightning.runs.comparison import compare
from mer_lightning.runs.run import Run


def write_report(run: Run) -> None:
    write_comparison(run.folder / layout.REPORT, compare([run.folder]))


def print_result(result: Result) -> None:
    folder = result.run.folder
    if result.metrics:
        print_metrics(result.metrics)
        print(f"\nRun folder: {folder}\nReport: {folder / layout.REPORT}")
    elif result.is_first_rank and not result.pooling_job:
        print(f"The final model is trained on all subjects, so it has no score of its own.\nRun folder: {folder}")


def present(result: Result) -> None:
    if result.metrics:
        write_report(result.run)
    print_result(result)
