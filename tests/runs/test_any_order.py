"""Whatever is trained, edited, killed or deleted, in any order, a score printed as complete is a fresh run's."""

import contextlib
import importlib
import itertools
import shutil
from pathlib import Path
from unittest import mock

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from mer_lightning.io import files
from tests.helpers import rows, write_rows

OUTS = st.sampled_from([(), ("--resume",), ("--out=runs/named", "--resume"), ("--out=runs/named",)])
HIDDEN = "config", "file", "variable"  # what changes the model and leaves its source alone
SCALING = """\
import json, os, pathlib, types

config = types.SimpleNamespace(gain=1)
FROM_A_FILE = json.loads(pathlib.Path("gain.json").read_text())


def scaled(maps):
    return (maps - 0.5 / config.gain) ** int(os.environ["MY_GAIN"]) * FROM_A_FILE * 1
"""
PICKS = st.integers(0, 10_000)


class Killed(BaseException):
    """Like SIGKILL, it lets no handler of errors tidy up."""


@contextlib.contextmanager
def killed_at(write):
    """Stops the command just before its `write`th file would have taken its place."""
    count, sync = itertools.count(), files.os.fsync

    def fsync(file):
        if next(count) == write:
            raise Killed
        sync(file)

    with mock.patch.object(files.os, "fsync", fsync), contextlib.suppress(Killed, SystemExit):
        yield


def test_a_complete_score_is_that_of_a_fresh_run(project, own_faces, mer, monkeypatch):
    table, fresh, complete = rows(own_faces), {}, []
    changes = itertools.cycle(HIDDEN)

    class Researcher(RuleBasedStateMachine):
        @initialize()
        def start(self):
            shutil.rmtree("runs", ignore_errors=True)
            self.scale, self.lr, self.relabelled = 1, 0.002, False
            self.hidden = dict.fromkeys(HIDDEN, 1)
            self.save("")
            self.train(("--out=runs/named",), ())

        def save(self, comment):
            project.write("my_parts/scaling.py", comment + SCALING.replace("* 1", f"* {self.scale}"))
            Path("gain.json").write_text(str(self.hidden["file"]))
            monkeypatch.setenv("MY_GAIN", str(self.hidden["variable"]))
            importlib.import_module("my_parts.scaling").config.gain = self.hidden["config"]
            write_rows(own_faces, [table[0] | {"label": table[self.relabelled]["label"]}, *table[1:]])

        def command(self):
            flags = f"--data.root={own_faces}", f"--model.lr={self.lr}", "--launch.checkpoint_seconds=0"
            return "train", *project.flags, *flags

        def truth(self):
            state = self.scale, self.lr, self.relabelled, *self.hidden.values()
            if state not in fresh:
                folder = Path(f"fresh{len(fresh)}")
                printed = mer(*self.command(), f"--out={folder}")
                fresh[state] = printed.partition("Run folder")[0], rows(folder / "predictions.csv")
            return fresh[state]

        def pick(self, pattern, number):
            found = sorted(path for path in Path("runs").glob(pattern) if path.name not in (".lock", "report.html"))
            return found[number % len(found)] if found else None

        @rule(out=OUTS, only=st.sampled_from([(), (), ("--protocol.only=[s2]",)]))
        def train(self, out, only):
            try:
                printed = mer(*self.command(), *out, *only)
            except SystemExit as refused:
                assert "folds of another run" in refused.code or (
                    "--out=runs/named" in out and "se another --out" in refused.code
                )
                return
            if "PARTIAL" not in printed:
                scores, _, rest = printed.partition("Run folder: ")
                assert (scores, rows(Path(rest.splitlines()[0], "predictions.csv"))) == self.truth()
                complete.append(out)

        @rule(out=OUTS, write=st.integers(0, 30))
        def train_and_get_killed(self, out, write):
            with killed_at(write):
                mer(*self.command(), *out)

        @rule(what=st.sampled_from(["code", "setting", "label", "comment"]), out=OUTS)
        def edit_and_train(self, what, out):
            self.scale = 4 - self.scale if what == "code" else self.scale
            self.lr = 0.022 - self.lr if what == "setting" else self.lr
            self.lr = round(self.lr, 3)
            self.relabelled ^= what == "label"
            self.save("# edited\n" if what == "comment" else "")
            self.train(out, ())

        @rule(out=OUTS)
        def change_what_the_code_reads_and_train(self, out):
            what = next(changes)
            self.hidden[what] = 3 - self.hidden[what]
            self.save("")
            self.train(out, ())

        @precondition(lambda self: Path("runs").exists())
        @rule(number=PICKS, pattern=st.sampled_from(["*/*.*", "*/run.json", "*/seed_0/*/*"]), halve=st.booleans())
        def delete_or_halve(self, number, pattern, halve):
            if path := self.pick(pattern, number):
                data = path.read_bytes()
                path.write_bytes(data[: len(data) // 2]) if halve else path.unlink()

        @rule(first=PICKS, second=PICKS, whole=st.booleans())
        def copy_between_folds(self, first, second, whole):
            source = self.pick("*/seed_0/*" if whole else "*/seed_0/*/*.c[sk]*", first)
            target = self.pick("*/seed_0/*", second)
            if source and target not in (source, source.parent):
                shutil.copytree(source, target, dirs_exist_ok=True) if whole else shutil.copy(source, target)

    quick = settings(
        max_examples=6,
        stateful_step_count=20,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(0)(Researcher), settings=quick)
    assert len(complete) >= 12
    assert len(set(complete)) >= 3
    assert any(2 in state[-len(HIDDEN) :] for state in fresh)
