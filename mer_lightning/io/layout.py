"""The names of the files in run, fold, spotting and sweep folders. docs/runs.md says what they hold."""

RUN = "run.json"
CONFIG = "config.yaml"
FOLDS = "folds.json"
METRICS = "metrics.json"
PREDICTIONS = "predictions.csv"
PROBLEMS = "problems.csv"
CURVES = "curves.csv"
REPORT = "report.html"
SLURM = "slurm.json"
CODE = "code"
LOCK = ".lock"

FOLD_FOLDERS = "seed_*/*/"
FOLD = "fold.json"
WEIGHTS = "model.ckpt"
EMBEDDINGS = "embeddings.npz"
RESUME = "last.ckpt"
LOG = "log.txt"
ERROR = "error.txt"
CLIPS = {"train": "train.csv", "validation": "validation.csv", "test": "test.csv"}
OTHER_PREDICTIONS = {name: f"{name}_predictions.csv" for name in ("validation", "leaked", "rules", "guess")}
FOLD_TABLES = PREDICTIONS, CURVES, *CLIPS.values(), *OTHER_PREDICTIONS.values()

SPOTTING = "spotting.json"
EVENTS = "events.csv"
TRUTH = "truth.csv"
SUBMISSION = "megc.csv"
EVENT_TABLES = EVENTS, TRUTH, SUBMISSION
SPOTTED = "spotted"

SWEEP = "sweep.json"
TRIALS = "trials.log"
BUILTIN = "builtin"  # names the model that ships with the package, wherever a checkpoint's path may stand
