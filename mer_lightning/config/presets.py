"""The shipped configuration files, by name."""

from pathlib import Path

from mer_lightning.errors import require

_PACKAGE = Path(__file__).parents[1]
PRESETS = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"  # a wheel, or a checkout
TABLES = PRESETS / "tables"


def presets() -> list[str]:
    files = (path for path in PRESETS.rglob("*.yaml") if path.parent != TABLES)
    return sorted(path.relative_to(PRESETS).with_suffix("").as_posix() for path in files)


def config_file(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    preset = name.removeprefix("conf/").removesuffix(".yaml")
    require(preset in presets(), f"--config {name} is neither a file nor one of the presets: {', '.join(presets())}.")
    return PRESETS / f"{preset}.yaml"
