"""`mer train`: train and score an experiment, or resume it."""

from mer_lightning.commands.output import print_metrics
from mer_lightning.experiment import process
from mer_lightning.experiment.parser import parse
from mer_lightning.experiment.train import Result, train


def main(arguments: list[str]) -> None:
    process.exit_on_sigterm()
    config = parse(arguments)
    if config.launch.slurm:
        from mer_lightning.experiment.slurm import submit

        submit(config, present)
    elif result := train(config):
        present(result)


def present(result: Result) -> None:
    if result.metrics:
        print_metrics(result.metrics)
    else:
        print("The final model is trained on all subjects, so it has no score of its own.")
    print(f"\nRun folder: {result.run.folder}")
