"""Starts a command under Hydra. A user's mistake ends it with one message and a non-zero status."""

import argparse
import atexit
import contextlib
import dataclasses
import logging
import os
import re
import signal
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from typing import Any, NoReturn

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pathomics.cli.arguments import for_hydra
from pathomics.cli.console import logging_to
from pathomics.core.errors import PathomicsError
from pathomics.core.files import fingerprint, write_text
from pathomics.keywords import option, preset_names

log = logging.getLogger(__name__)
_LONGEST_FOLDER_NAME = 120
#: In a job's log folder: where its results are. Jobs may run on other machines, so this is how the sweep learns it.
_FINISHED = "finished.txt"


class _ReportedError(Exception):
    """A job has failed and said why. Hydra lets the other jobs of a sweep run, then raises this."""


def _job_folder(out: str) -> Path:
    """`out`, or in a sweep its subfolder for this job's values."""
    running = HydraConfig.get()
    shared = running.job.config.override_dirname.exclude_keys
    swept = ",".join(
        text.lstrip("+") for text in running.overrides.task if text.lstrip("+").partition("=")[0] not in shared
    )
    name = swept.replace("'", "")
    if re.search(r"[/\\]", name) or len(name) > _LONGEST_FOLDER_NAME:
        name = re.sub(r"[/\\]", "_", name)[:_LONGEST_FOLDER_NAME] + f"-{fingerprint(swept)[:8]}"
    return Path(out) / name


def is_sweep() -> bool:
    return bool(HydraConfig.get().mode == RunMode.MULTIRUN)


def _groups(name: str) -> str:
    """Hydra's own list would have those of every command."""
    folder = files("pathomics.conf")
    entries: Any = OmegaConf.create(folder.joinpath(f"{name}.yaml").read_text("utf-8")).defaults
    lines = [
        f"{group}: {', '.join(preset_names(group))}\n"
        for entry in entries
        if not isinstance(entry, str)
        for group in entry
    ]
    return "Groups, chosen with group=option:\n\n" + "".join(lines) if lines else ""


def _offer_plugins(arguments: list[str]) -> None:
    """A learner or a network needs no preset file. The settings will say if there is none of that name."""
    for group, _, names in (argument.partition("=") for argument in arguments):
        for name in set(re.findall(r"\w+", names)) - set(preset_names(group)) if group in ("learner", "nuclei") else ():
            ConfigStore.instance().store(name, option(group, name), group)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError):
        cause = f"{error.filename or 'A file'}: {error.strerror or error}"
        return f"{cause}. Check the path, its permissions and the free space."
    return str(error)


def _run_job(name: str, schema: type, command: Callable[[Any, Path], None], config: DictConfig) -> None:
    running = HydraConfig.get()
    with logging_to(Path(running.runtime.output_dir) / f"{name}.log"):
        try:
            # Merged anew, because a launcher may have sent the config to another process without its classes.
            settings = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), config))
            command(settings, folder := _job_folder(config.out or "."))
            if running.mode == RunMode.MULTIRUN:
                write_text(Path(running.runtime.output_dir) / _FINISHED, str(folder.resolve()))
        except (PathomicsError, OmegaConfBaseException, OSError) as error:
            log.error("%s", _explain(error))
            if running.mode == RunMode.RUN:
                raise SystemExit(1) from None
            if "SUBMITIT_EXECUTOR" in os.environ:
                # Hydra hands the exception back as a result and exits with 0, which SLURM would show as a success.
                atexit.register(os._exit, 1)
            raise _ReportedError from None


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    raise SystemExit(status)


def _hydra_message(name: str, schema: type, error: Exception) -> str:
    lines = [line for cause in (error, error.__cause__) if cause for line in str(cause).splitlines()]
    unknown = re.match(r"Could not override '(.+)'\.", lines[0] if lines else "")
    if unknown:
        import difflib

        top = {entry.name: entry.type for entry in dataclasses.fields(schema)}
        keys = [
            *top,
            *(
                f"{key}.{entry.name}"
                for key, kind in top.items()
                if dataclasses.is_dataclass(kind)
                for entry in dataclasses.fields(kind)
            ),
        ]
        guess = "".join(f" Did you mean {key}=?" for key in difflib.get_close_matches(unknown[1], keys, 1))
        lines = [f"{unknown[1]}= is not a setting of {name}.{guess}"]
    useful = [
        line.strip()
        for line in lines
        if not re.match(r"\s*(full_key|object_type|reference_type|provider=|Config search|See http|$)", line)
    ]
    return f"{' '.join(useful)} See pathomics {name} --help."


def launch(name: str) -> None:
    """Call `run(Config, out)` of the module `pathomics.<name>` for the arguments, once or for each job of a sweep.

    If the module has an `end_sweep`, that is then given the finished jobs' folders and `out`.
    """
    # Imported by name, because launchers cannot send the classes of `__main__` to other processes.
    module = import_module(f"pathomics.{name}")
    schema, command = module.Config, module.run
    ConfigStore.instance().store(f"{name}_schema", schema)
    # Makes Hydra raise, where it would print a traceback and exit.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    # One of Hydra 1.3's help texts is not a string, which argparse would refuse.
    argparse.ArgumentParser._check_help = lambda *_: None  # type: ignore[attr-defined]
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def job(config: DictConfig) -> None:
        _run_job(name, schema, command, config)

    default_out = schema.out
    try:
        if {"-h", "--help"} & set(sys.argv[1:]):
            print(module.__doc__, _groups(name), sep="\n")
        # A command without an output folder of its own keeps no log.
        with contextlib.nullcontext(default_out) if default_out else tempfile.TemporaryDirectory() as folder:
            sys.argv[1:], logs = for_hydra(sys.argv[1:], schema, folder)
            _offer_plugins(sys.argv[1:])
            try:
                hydra.main("pkg://pathomics.conf", name, version_base="1.3")(job)()
            finally:
                finished = [Path(record.read_text("utf-8")) for record in sorted(logs.glob(f"*/{_FINISHED}"))]
                if finished and hasattr(module, "end_sweep"):
                    module.end_sweep(finished, logs.parents[1])
    except _ReportedError:
        _fail("A job of the sweep failed. Its message is above or, from a cluster, in the logs folder under out=.")
    except (HydraException, OmegaConfBaseException) as error:
        _fail(_hydra_message(name, schema, error))
    except (PathomicsError, OSError) as error:
        _fail(_explain(error))
    except KeyboardInterrupt:
        _fail("Interrupted. Finished work is kept; run the same command to go on.", 130)
    except Exception as error:
        if not type(error).__module__.startswith("submitit"):
            raise
        _fail("A cluster job failed. Its log is in the logs folder under out=.")
