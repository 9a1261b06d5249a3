"""Runs a list of slides with one long-lived worker for each device. A worker that dies costs one slide."""

import contextlib
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from pathomics.core.errors import SetupError
from pathomics.pipeline.claims import claim, wait_a_moment
from pathomics.pipeline.jobs import BUSY, FAILED, Outcome, Plan, Progress, SlideJob

log = logging.getLogger(__name__)
_MOST_DEVICES = 64


class Watcher:
    """Told how a run goes, from several threads. This one ignores it."""

    def advanced(self, slide_id: str, done_mm2: float, total_mm2: float) -> None: ...

    def finished(self, outcome: Outcome) -> None: ...


class _WorkerDiedError(Exception):
    pass


class _Worker:
    def __init__(self, plan: Plan, index: int) -> None:
        # Huge pages spare torch a page fault for every 4 kB of every activation on a CPU.
        environment = {"THP_MEM_ALLOC_ENABLE": "1", "OPENBLAS_NUM_THREADS": "1"} | dict(os.environ)
        self._process = subprocess.Popen(
            [sys.executable, "-m", "pathomics.pipeline.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C is the supervisor's to handle
        )
        self._greeting = (plan, index)

    def start(self) -> list[str]:
        try:
            return self.ask(self._greeting, lambda *_: None)
        except _WorkerDiedError as death:
            raise SetupError(f"The worker process could not start ({death}). Run pathomics doctor.") from None

    def ask(self, request: object, progress: Progress) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            while True:
                kind, content = pickle.load(self._process.stdout)
                if kind == "answer":
                    return content
                if kind == "error":
                    raise SetupError(content)
                if kind == "log":
                    log.log(content[0], "%s", content[1])
                else:
                    progress(*content)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = self._process.wait()
            raise _WorkerDiedError(signal.Signals(-status).name if status < 0 else f"exit status {status}") from None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        self.kill()
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):
                pipe.close()  # type: ignore[union-attr]


class _Run:
    def __init__(self, plan: Plan, jobs: list[SlideJob], watcher: Watcher) -> None:
        self.plan, self.watcher = plan, watcher
        self.waiting: queue.SimpleQueue[SlideJob] = queue.SimpleQueue()
        for job in jobs:
            self.waiting.put(job)
        self.outcomes: dict[str, Outcome] = {}
        self.workers: list[_Worker] = []
        self.stopping = False
        self._hiring = threading.Lock()

    def hire(self, index: int) -> tuple[_Worker, list[str]]:
        with self._hiring:
            if self.stopping:
                raise SetupError("The run was stopped.")
            self.workers.append(worker := _Worker(self.plan, index))
        return worker, worker.start()

    def stop(self) -> None:
        with self._hiring:
            self.stopping = True
        for worker in self.workers:
            worker.kill()

    def close(self) -> None:
        for worker in self.workers:
            worker.close()

    def serve(self, index: int, worker: _Worker | None) -> None:
        while not self.stopping:
            try:
                job = self.waiting.get_nowait()
            except queue.Empty:
                return
            worker = worker or self.hire(index)[0]
            try:
                outcome = worker.ask(job, partial(self.watcher.advanced, job.slide_id))
            except _WorkerDiedError as death:
                with contextlib.suppress(OSError), claim(self.plan.out, job.slide_id):
                    pass  # taking the claim clears away what the worker left
                if self.stopping:
                    return
                worker.close()
                worker = None
                reason = f"{job.path} crashed the worker ({death}). The file may be damaged, or memory ran out."
                outcome = Outcome(job.slide_id, FAILED, reason)
            if outcome.status == BUSY:  # come back to it, in case the job that holds it dies
                self.waiting.put(job)
                wait_a_moment()
            else:
                self.outcomes[job.slide_id] = outcome
                self.watcher.finished(outcome)


def run_slides(plan: Plan, jobs: list[SlideJob], watcher: Watcher) -> list[Outcome]:
    """Each job's outcome, in the order given."""
    if not jobs:
        return []
    run = _Run(plan, jobs, watcher)
    with contextlib.ExitStack() as stack:
        stack.callback(run.close)
        pool = stack.enter_context(ThreadPoolExecutor(_MOST_DEVICES))
        stack.callback(run.stop)
        first, devices = run.hire(0)
        log.info("%d slide%s on %s", len(jobs), "s" * (len(jobs) > 1), ", ".join(devices))
        serving = [pool.submit(run.serve, index, None if index else first) for index in range(len(devices))]
        for future in wait(serving, return_when=FIRST_EXCEPTION).done:
            future.result()
    return [run.outcomes[job.slide_id] for job in jobs]
