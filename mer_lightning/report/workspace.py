"""The W&B workspace that matches the comparison page."""

from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from mer_lightning.errors import UserError, require
from mer_lightning.evaluation.tasks import TASK

_SWEPT = ("preprocess.magnify.alpha", "model.domain_weight")
_COLONY = ("model.colony_size", "model.limit", "model.cycles", "model.frames", "model.feedback")
_CURVES = ("train/emotion_loss", "train/accuracy", "train/domain_loss", "train/domain_accuracy", "validation/accuracy")


def workspace(entity: str, project: str) -> workspaces.Workspace:
    objective = panels.SummaryMetric("objective")
    main, *others = TASK.titles

    def parallel(keys: tuple[str, ...]) -> panels.ParallelCoordinatesPlot:
        columns: list[Any] = [*map(panels.Config, keys), objective]
        return panels.ParallelCoordinatesPlot(columns=[panels.ParallelCoordinatesPlotColumn(key) for key in columns])

    sections: dict[str, list[Any]] = {
        "Pooled scores": [
            panels.BarPlot(
                title=f"{TASK.titles[main]}, its 95% interval, and the floor",
                metrics=[main, f"{main}_low", f"{main}_high", f"majority/{main}"],
            ),
            panels.BarPlot(
                title=" and ".join(map(TASK.titles.__getitem__, others)), metrics=[*others, "subject_mean_accuracy"]
            ),
            panels.CustomChart.from_table(
                "confusion_table",
                {name: name for name in ("Actual", "Predicted", "nPredictions")},
                {"title": "Pooled confusion matrix"},
            ),
            panels.WeavePanelSummaryTable(table_name="subjects"),
            panels.RunComparer(diff_only="split"),
        ],
        "Sweeps (tuned scores: mer compare corrects them)": [
            *(panels.ScatterPlot(title=key, x=panels.Config(key), y=objective) for key in _SWEPT),
            parallel(_SWEPT),
            parallel(_COLONY),
        ],
        "Folds": [panels.LinePlot(title=key, x="epoch", y=[key], groupby="group") for key in _CURVES],
    }
    sections["Pooled scores"][2].chart_name = "wandb/confusion_matrix/v1"
    listed = [workspaces.Section(name=name, panels=own, is_open=True) for name, own in sections.items()]
    return workspaces.Workspace(entity=entity, project=project, name="mer-lightning", sections=listed)


def save_workspace(path: str) -> str:
    """Returns the new view's address."""
    entity, _, project = path.partition("/")
    require(entity and project and "/" not in project, f"--wandb is '{path}', but must be ENTITY/PROJECT.")
    view = workspace(entity, project)
    try:
        return view.save().url
    except Exception as error:  # the client raises its transport's errors as well as its own
        raise UserError(
            f"W&B did not save the workspace: {error}\nCheck wandb login, and that the project exists."
        ) from error
