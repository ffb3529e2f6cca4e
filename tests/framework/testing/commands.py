"""What a user types, run in this process where that saves importing MONAI again."""

import importlib
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from neurobraid.cli import main
from neurobraid.host import installed

ROOT = Path(__file__).parents[3]


def neurobraid(*arguments):
    """Returns 0, or the message with which the command failed."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "argv", ["neurobraid", *map(str, arguments)])
        main()
    return stop.value.code


def bundle(*arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["monai.bundle", *map(str, arguments)])
        runpy.run_module("monai.bundle", run_name="__main__")


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip_install(site, *packages):
    """Offline, and into ``site`` alone."""
    python("-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--target", site, *packages)
    importlib.invalidate_caches()
    installed.cache_clear()
