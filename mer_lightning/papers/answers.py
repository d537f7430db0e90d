"""All of a paper's predictions as one small table, which outlives the run folders."""

from mer_lightning.papers.paper import Paper
from mer_lightning.runs.job import CLIP_COLUMNS
from mer_lightning.runs.pooling import results
from mer_lightning.runs.run import Run

ANSWERS = "answers.csv"


def answers_table(paper: Paper) -> list[dict[str, str]]:
    """A row a clip, and a column for each seed of each finished run, headed by its preset and flags."""
    commands = {claim.config.out: claim.command for claim in reversed(paper.claims) if claim.config}
    table: dict[tuple[str, ...], dict[str, str]] = {}
    for config in paper.runs:
        found = results(Run(config.out)) if Run.exists(config.out) else None
        for row in found.rows if found and found.metrics["complete"] else ():
            label, answer = config.task.columns
            clip = {name: row[name] for name in (*CLIP_COLUMNS, label)}
            title = f"{commands[config.out]} --seed={row['seed']}"
            table.setdefault(tuple(clip.values()), clip)[title] = row[answer]
    return [table[clip] for clip in sorted(table)]
