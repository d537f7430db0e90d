"""The shipped configuration files, by name."""

from pathlib import Path

from mer_lightning.errors import require_setting

_PACKAGE = Path(__file__).parents[1]
PRESETS = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # a wheel, or a checkout
TABLES = PRESETS / "tables"
SWEEPS = PRESETS.with_name("sweeps")


def presets() -> list[str]:
    files = (path for path in PRESETS.rglob("*.yaml") if path.parent != TABLES)
    return sorted(path.relative_to(PRESETS).with_suffix("").as_posix() for path in files)


def sweeps() -> list[str]:
    return sorted(path.stem for path in SWEEPS.glob("*.yaml"))


def sweep_file(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    shipped = name.removeprefix("sweeps/").removesuffix(".yaml")
    require_setting(shipped in sweeps(), f"{name} is neither a file nor one of the sweeps: {', '.join(sweeps())}.")
    return SWEEPS / f"{shipped}.yaml"


def config_file(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    preset = name.removeprefix("conf/").removesuffix(".yaml")
    require_setting(
        preset in presets(), f"--config {name} is neither a file nor one of the presets: {', '.join(presets())}."
    )
    return PRESETS / f"{preset}.yaml"
