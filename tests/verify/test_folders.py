"""Output folders under real kills, and those of the first release."""

import os
import shutil
import subprocess
import sys

import pytest

from scripts.support.places import ROOT
from tests.study_support import contents, planted_patients
from tests.support import run

pytestmark = pytest.mark.verify
_KILLED = """
import itertools, os, runpy, sys
moves, last = itertools.count(1), int(sys.argv.pop(1))
def watch(event, paths):
    if event == "os.rename" and "killed" in str(paths) and next(moves) == last:
        os.kill(os.getpid(), 9)
sys.addaudithook(watch)
runpy.run_module("pathomics." + sys.argv.pop(1), run_name="__main__")
"""
COMMANDS = {
    "train": ["cohort={}", "table={}", "table_columns=[f*]", "learner=lasso", "compare=[]", "repeats=1", "threads=1"],
    "predict": ["model=train", "table={}", "patients=[p010]"],
    "evaluate": ["cohort={}", "scores=[f0]", "threads=1"],
}


def arguments(name, table):
    return [argument.format(table) for argument in COMMANDS[name]]


def results(out):
    return {name: content for name, content in contents(out).items() if not name.startswith("logs/")}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """What each command of 0.1.0 wrote, in a folder of its name."""
    folder, source = tmp_path_factory.mktemp("released"), tmp_path_factory.mktemp("source")
    archive = subprocess.run(["git", "archive", "60f64f8"], cwd=ROOT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x"], cwd=source, input=archive, check=True)
    (source / "conf").rename(source / "pathomics/conf")
    needed = ["--quiet", "--no-deps", f"--target={source}", "skops", "prettytable", "wcwidth"]  # by that release alone
    subprocess.run([sys.executable, "-m", "pip", "install", *needed], check=True)
    planted_patients(20, features=3).to_csv(folder / "a.csv")
    planted_patients(24, seed=1, features=3)[4:].to_csv(folder / "b.csv")
    for name in COMMANDS:
        run(name, *arguments(name, "a.csv"), f"out={name}", cwd=folder, env=os.environ | {"PYTHONPATH": str(source)})
        assert not list((folder / name).glob("*.pathomics-run"))
    return folder


@pytest.mark.parametrize("name", COMMANDS)
def test_a_folder_of_the_first_release_is_replaced_whole_through_any_number_of_kills(released, name):
    run(name, *arguments(name, "b.csv"), f"out={name}-fresh", cwd=released)
    out = shutil.copytree(released / name, released / f"{name}-killed")
    for last in (1, 8, 14, 20, 30):
        command = [sys.executable, "-c", _KILLED, str(last), name, *arguments(name, "b.csv"), f"out={out}"]
        assert subprocess.run(command, cwd=released, capture_output=True, check=False).returncode in (0, -9)
        wholes = results(released / name), results(released / f"{name}-fresh")
        assert any(results(out).items() <= whole.items() for whole in wholes)
    run(name, *arguments(name, "b.csv"), f"out={out}", cwd=released)
    assert results(out) == results(released / f"{name}-fresh")
