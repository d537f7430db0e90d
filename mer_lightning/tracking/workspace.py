"""The W&B workspaces that match the comparison page."""

from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from mer_lightning.errors import UserError, require
from mer_lightning.evaluation.tasks import EMOTION, Units
from mer_lightning.tracking.mirror import COLONY, SUMMARY, SWEPT, undotted

_CURVES = ("train/emotion_loss", "train/accuracy", "train/domain_loss", "train/domain_accuracy", "validation/accuracy")


def _score_sections() -> dict[str, list[Any]]:
    objective = panels.SummaryMetric("objective")
    applied = panels.SummaryMetric("applied_alpha/median")
    main, *others = EMOTION.titles

    def parallel(keys: tuple[str, ...], *results: panels.SummaryMetric) -> panels.ParallelCoordinatesPlot:
        columns = [panels.ParallelCoordinatesPlotColumn(panels.Config(undotted(key)), key) for key in keys]
        return panels.ParallelCoordinatesPlot(columns=[*columns, *map(panels.ParallelCoordinatesPlotColumn, results)])

    def with_interval(score: str, title: str) -> panels.BarPlot:
        metrics: list[Any] = [score, f"{score}_low", f"{score}_high", f"majority/{score}"]
        return panels.BarPlot(title=f"{title}, its 95% interval, and the floor", metrics=metrics)

    confusion = panels.CustomChart.from_table(
        "confusion_table",
        {name: name for name in ("Actual", "Predicted", "nPredictions")},
        {"title": "Pooled confusion matrix"},
    )
    confusion.chart_name = "wandb/confusion_matrix/v1"
    return {
        "Pooled scores": [
            with_interval(main, EMOTION.titles[main]),
            panels.BarPlot(
                title=" and ".join(map(EMOTION.titles.__getitem__, others)), metrics=[*others, EMOTION.subject_mean]
            ),
            confusion,
            panels.WeavePanelSummaryTable(table_name="subjects"),
            panels.RunComparer(diff_only="split"),
        ],
        "Action units": [with_interval(Units.main, "Mean F1"), panels.WeavePanelSummaryTable(table_name="units")],
        "Sweeps (tuned scores: mer compare corrects them)": [
            *(panels.ScatterPlot(title=key, x=panels.Config(undotted(key)), y=objective) for key in SWEPT),
            panels.ScatterPlot(title="the α that the clips got (median)", x=applied, y=objective),
            parallel(SWEPT, applied, objective),
            parallel(COLONY, objective),
        ],
    }


def _view(entity: str, project: str, name: str, sections: dict[str, list[Any]]) -> workspaces.Workspace:
    """Builds a view of the summary runs. A plot that grouped the folds' runs would sample only 100 of them."""
    runs = workspaces.RunsetSettings(filters=f"Metric('JobType') == '{SUMMARY}'")
    listed = [workspaces.Section(name=title, panels=its_panels, is_open=True) for title, its_panels in sections.items()]
    return workspaces.Workspace(entity=entity, project=project, name=name, sections=listed, runset_settings=runs)


def save_workspace(path: str) -> dict[str, str]:
    """Saves both views in the project `entity/project`, and returns their addresses."""
    entity, _, project = path.partition("/")
    require(entity and project and "/" not in project, f"--wandb is '{path}', but must be ENTITY/PROJECT.")
    curves = [panels.LinePlot(title=key, x="epoch", y=[f"mean/{key}"]) for key in _CURVES]
    scores = _view(entity, project, "mer-lightning", _score_sections())
    folds = _view(entity, project, "mer-lightning folds", {"The mean of the folds": curves})
    try:
        return {"scores": scores.save().url, "folds": folds.save().url}
    except Exception as error:  # the client raises its transport's errors as well as its own
        advice = "Check wandb login, and that the project exists."
        raise UserError(f"W&B did not save the workspace: {error}\n{advice}") from error
