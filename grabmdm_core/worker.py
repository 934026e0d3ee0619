"""Cancellable jobs, run in a worker process that can be terminated at any moment.

A thread can be cancelled only at its next progress report. That is too late for a job that spends
seconds in one library call, such as a large decomposition or UMAP.
"""

import importlib
import pickle
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, ParamSpec, TypeVar

from joblib.externals.loky.backend import get_context

from grabmdm_core import cache
from grabmdm_core.errors import InputError
from grabmdm_core.progress import HEARTBEAT_SECONDS, limit_blas_threads, report_progress, reporting

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_IDLE_TIMEOUT_SECONDS = 300  # an idle worker is reused until then, which saves its imports


def make_cancellable(
    function: Callable[Arguments, Result], is_slow: bool = True
) -> Callable[Arguments, Result]:
    """Wrap a pure function so that it runs in a worker process, and its results are cached.

    Starting the process takes a second or two.

    Parameters
    ----------
    function : callable
        A module-level function. Every argument must be picklable and accepted by
        `cache.compute_digest`, and the result must be picklable.
    is_slow : bool, default=True
        If False, `function` is returned unchanged.

    Returns
    -------
    callable
        A function with the same signature.
    """

    def submit_job(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return _run_in_worker(function.__module__, function.__name__, args, kwargs)

    return submit_job if is_slow else function


class _Worker:
    """A child process, and the pipe on which it sends `(is_response, message)` pairs."""

    def __init__(self) -> None:
        context = get_context("loky")  # unlike "spawn", it does not run the main script again
        self.pipe, child_pipe = context.Pipe()
        self.process = context.Process(target=_serve_jobs, args=(child_pipe,), daemon=True)
        self.process.start()
        child_pipe.close()
        self.is_ready = False
        self.idle_timer = threading.Timer(0, self.terminate_process)

    def run_job(self, job: tuple[Any, ...]) -> tuple[Any, Exception | None]:
        if not self.is_ready:  # sending a large job would block until the process has started
            self.is_ready = self._receive_response()
        self.pipe.send(job)
        return self._receive_response()

    def _receive_response(self) -> Any:
        """Wait for the next response, repeating the latest progress report at each heartbeat."""
        progress = "Starting", 0.0
        while True:
            report_progress(*progress)
            if self.pipe.poll(HEARTBEAT_SECONDS):
                is_response, message = self.pipe.recv()
                if is_response:
                    return message
                progress = message

    def terminate_process(self) -> None:
        self.process.terminate()
        self.process.join()
        self.pipe.close()


_idle_workers: list[_Worker] = []
_idle_lock = threading.Lock()


@cache.memoize_stage
def _run_in_worker(
    module_name: str, function_name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Run a function in an idle or new worker, which is terminated if the wait is interrupted."""
    with _idle_lock:
        worker = _idle_workers.pop() if _idle_workers else _Worker()
    worker.idle_timer.cancel()
    try:
        result, error = worker.run_job((module_name, function_name, args, kwargs))
    except BaseException as interruption:
        worker.terminate_process()
        if isinstance(interruption, EOFError | ConnectionError):
            raise InputError(
                "The worker process was terminated, most likely for lack of memory. Choose a "
                "smaller size, or try again."
            ) from None
        raise
    worker.idle_timer = threading.Timer(_IDLE_TIMEOUT_SECONDS, _terminate_if_idle, [worker])
    worker.idle_timer.daemon = True
    worker.idle_timer.start()
    with _idle_lock:
        _idle_workers.append(worker)
    if error:
        raise error
    return result


def _terminate_if_idle(worker: _Worker) -> None:
    with _idle_lock:
        if worker in _idle_workers:
            _idle_workers.remove(worker)
            worker.terminate_process()


def _serve_jobs(pipe: Connection) -> None:
    """Run the worker process's main loop until `pipe` is closed."""
    next_report_time = 0.0

    def send_progress(task: str, fraction: float) -> None:
        nonlocal next_report_time
        if time.monotonic() > next_report_time:
            next_report_time = time.monotonic() + HEARTBEAT_SECONDS
            pipe.send((False, (task, fraction)))

    def execute_job(
        module_name: str, function_name: str, args: Any, kwargs: Any
    ) -> tuple[Any, Exception | None]:
        try:
            with reporting(send_progress), limit_blas_threads():
                send_progress("Computing", 0.0)
                return getattr(importlib.import_module(module_name), function_name)(
                    *args, **kwargs
                ), None
        except Exception as error:
            return None, error
        finally:
            cache.clear_cache()  # the parent process caches the result

    try:
        pipe.send((True, True))
        while True:
            pipe.send_bytes(_serialize_outcome(*execute_job(*pipe.recv())))
    except (EOFError, ConnectionError, KeyboardInterrupt):
        pass  # the parent process has exited or was interrupted


def _serialize_outcome(result: Any, error: Exception | None) -> bytes:
    """Pickle a job's final message, or a `TypeError` if `result` or `error` is not picklable.

    Otherwise the worker would exit, which the caller reports as a lack of memory.
    """
    try:
        return pickle.dumps((True, (result, error)))
    except (pickle.PicklingError, TypeError, AttributeError) as pickling_error:
        subject = f"result of type {type(result).__name__}" if error is None else repr(error)
        failure = TypeError(f"The worker process cannot pickle its {subject}: {pickling_error}")
        return pickle.dumps((True, (None, failure)))
