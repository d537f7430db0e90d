"""Anyone's table of predicted action units, in the one spelling that is scored."""

import re
from collections.abc import Sequence
from dataclasses import replace

from mer_lightning.errors import UserError, require
from mer_lightning.evaluation.tasks import written
from mer_lightning.io.sheets import Row
from mer_lightning.progress import log
from mer_lightning.readers.annotations import coded_units


def with_labels(rows: Sequence[Row]) -> list[Row]:
    """With `label` and `prediction` in place of their units. A clip that is not coded is left out."""
    result = []
    for row in rows:
        true = coded_units(row["units"])
        predicted = coded_units(row["predictedunits"] or "0")
        if predicted is None:
            raise UserError(f"{row.place}: the predicted units are '{row['predictedunits']}', not a list like 4+7.")
        if true is not None:
            result.append(
                replace(row, cells=row.cells | {"label": written(true) or "0", "prediction": written(predicted)})
            )
    require(result, "No clip has its units coded. Write them like 4+7, and 0 for none.")
    if len(result) < len(rows):
        log.warning(
            "%d clips are not coded, and are left out. Write 0 for a clip with no unit.", len(rows) - len(result)
        )
    return result


def units_with_probabilities(rows: Sequence[Row]) -> list[int] | None:
    """A run has a column such as `p_au4` for each unit that it scores."""
    return [int(match[1]) for name in rows[0].titles if (match := re.fullmatch(r"pau([0-9]+)", name))] or None
