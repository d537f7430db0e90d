"""Setting up the W&B client: whether it has a login, whether its server answers, and what a fork keeps of it."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

CONNECT_SECONDS = 20


def prepare_environment() -> None:
    """Sets the environment variables that the W&B client needs. Call it before wandb is imported."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    if os.environ.get("WANDB_TAGS") == "":  # which the client would refuse as one empty tag
        del os.environ["WANDB_TAGS"]


@contextmanager
def leaving_no_variables() -> Iterator[None]:
    """Prepares the environment for the client, and afterwards puts it back as it was."""
    before = dict(os.environ)
    prepare_environment()
    try:
        yield
    finally:
        if "WANDB_SERVICE" in os.environ.keys() - before.keys():  # it is new, so the user has no run open in it
            sys.modules["wandb"].teardown()
        os.environ.pop("WANDB_ERROR_REPORTING", None)
        os.environ.update(before)


@leaving_no_variables()
def login_state() -> tuple[bool, str]:
    """Whether W&B has a login that its server accepts, and a sentence on it."""
    try:
        if _is_set_up() and _has_key():
            return True, f"W&B is logged in as {api().default_entity}."
    except Exception as error:  # the client raises its transport's errors as well as its own
        return False, f"W&B cannot be reached, or refuses the login ({error})."
    return False, "W&B has no login: run wandb login."


def api(seconds: float | None = None) -> Any:
    import wandb

    return wandb.Api(timeout=math.ceil(seconds or CONNECT_SECONDS))


def default_mode() -> str | None:
    """Returns the mode that `wandb offline` or `wandb disabled` chose; else online with a login, and None without."""
    if not _is_set_up():
        return None
    mode = session().settings.mode
    if mode != "online":
        return mode
    return "online" if _has_key() else None


def session() -> Any:
    """Returns the client's session, and starts its background process. Each worker makes its own connection to it."""
    import wandb

    return wandb.setup()


def is_scripts_own_run(id: str | None) -> bool:
    """Whether the user's script has opened the W&B run of this id itself."""
    run = getattr(sys.modules.get("wandb"), "run", None)
    return run is not None and run.id == id


@contextmanager
def outside_the_trial() -> Iterator[None]:
    """Hides an agent's trial, and W&B Launch, from the client, which would give their id to every new run.

    The client has read the agent's variables if the script used it before they were removed.
    """
    settings = session().settings
    before = settings.run_id, settings.sweep_id, settings.sweep_param_path, settings.launch
    settings.run_id, settings.sweep_id, settings.sweep_param_path, settings.launch = None, None, None, False
    try:
        yield
    finally:
        settings.run_id, settings.sweep_id, settings.sweep_param_path, settings.launch = before


def keep_login_after_fork(seconds: float) -> None:
    """Gives a forked client its key again.

    It believes that it is logged in, but has lost a key that came from a file.
    """
    settings = session().settings
    if not (settings.api_key or settings.identity_token_file):
        settings.api_key = api(seconds).api_key


def _is_set_up() -> bool:
    """Whether any place exists where the client looks for a login or a mode. Importing it to ask takes a second."""
    variables = "WANDB_API_KEY", "WANDB_IDENTITY_TOKEN_FILE", "SM_TRAINING_ENV"
    files = [os.environ["NETRC"]] if os.environ.get("NETRC") else ["~/.netrc", "~/_netrc"]
    files += [f"{os.environ.get('WANDB_CONFIG_DIR') or '~/.config/wandb'}/settings"]
    roots = ".", os.environ.get("WANDB_DIR", ".")
    files += [f"{root}/{name}/settings" for root in roots for name in ("wandb", ".wandb")]
    return (
        "wandb" in sys.modules  # a script may have called wandb.login
        or any(map(os.environ.get, variables))
        or any(Path(file).expanduser().exists() for file in files)
    )


def _has_key() -> bool:
    """Whether the client has a key. Without one, `init` and `Api` would raise, or prompt on a terminal."""
    import wandb

    if wandb.run is not None:  # the user's own, beside which `login` does nothing
        return wandb.run.settings.mode == "online"
    settings = wandb.setup().settings
    before = settings.mode, settings.silent
    # In other modes it does not look for a key, and to greet the user it would wait for the server.
    settings.mode, settings.silent = "online", True
    try:
        return wandb.login(prompt=False, verify=False)
    finally:
        settings.mode, settings.silent = before
