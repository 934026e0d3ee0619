"""Progress reporting, cooperative cancellation, and sequential and thread-parallel maps.

A run is cancelled by a callback that raises: the exception propagates from the next report.
"""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")
Callback = Callable[[str, float], None]

_callback: ContextVar[Callback | None] = ContextVar("progress", default=None)
_is_pool_thread = ContextVar("is_pool_thread", default=False)
_MAX_THREADS = 4  # each holds a few kernels in memory
HEARTBEAT_SECONDS = 0.1  # the interval between progress reports while waiting for a result


class Cancelled(BaseException):
    """Cancels a run. Like KeyboardInterrupt, it is not caught by `except Exception`."""


@contextmanager
def reporting(callback: Callback) -> Iterator[None]:
    """Send the progress of all computations inside the block to `callback`.

    Parameters
    ----------
    callback : callable
        Called as ``callback(task, fraction)``, with a description and the completed fraction from
        0 to 1. An exception that it raises cancels the computation.
    """
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


def report_progress(task: str, fraction: float) -> None:
    """Call the callback of the enclosing `reporting` block, if there is one.

    Parameters
    ----------
    task : str
        A description for the user.
    fraction : float
        The completed fraction, from 0 to 1.
    """
    if callback := _callback.get():
        callback(task, fraction)


def map_sequential(
    function: Callable[[Item], Result], items: Sequence[Item], task: str
) -> list[Result]:
    """Apply `function` to each item in order, reporting progress.

    Parameters
    ----------
    function : callable
        Its own progress reports are rescaled to fractions of `task`.
    items : sequence
    task : str
        The description in progress reports.

    Returns
    -------
    list
        One result per item.
    """
    outer_callback, results = _callback.get(), list[Result]()

    def report_item_progress(_: str, fraction: float) -> None:
        if outer_callback:
            outer_callback(task, (len(results) + fraction) / len(items))

    with reporting(report_item_progress):
        for item in items:
            report_progress(task, 0.0)
            results.append(function(item))
    return results


def map_parallel(
    function: Callable[[Item], Result], items: Sequence[Item], task: str
) -> list[Result]:
    """Apply `function` to each item in a thread pool, reporting progress.

    NumPy's elementwise operations use one core, so this is faster than multithreaded BLAS. The
    progress callback runs on the caller's thread. If it raises, each pool thread stops at its next
    report. Nested calls run sequentially.

    Parameters
    ----------
    function : callable
    items : sequence
    task : str
        The description in progress reports.

    Returns
    -------
    list
        One result per item, in the order of `items`.
    """
    if len(items) < 2 or _is_pool_thread.get():
        return map_sequential(function, items, task)
    fraction_by_thread: dict[int, float] = {}  # the progress of each thread's current item
    completed_items: list[None] = []
    cancel_event = threading.Event()

    def record_progress(_: str, fraction: float) -> None:
        if cancel_event.is_set():
            raise Cancelled
        fraction_by_thread[threading.get_ident()] = fraction

    def process_item(item: Item) -> Result:
        _callback.set(record_progress)
        _is_pool_thread.set(True)
        result = function(item)
        fraction_by_thread[threading.get_ident()] = 0.0
        completed_items.append(None)
        return result

    def wait_for_result(future: Future[Result]) -> Result:
        while True:
            report_progress(
                task, (len(completed_items) + sum(list(fraction_by_thread.values()))) / len(items)
            )
            if future.done() or wait([future], HEARTBEAT_SECONDS).done:
                return future.result()

    with limit_blas_threads():
        pool = ThreadPoolExecutor(min(_get_cpu_count(), _MAX_THREADS))
        try:
            futures = [pool.submit(copy_context().run, process_item, item) for item in items]
            return list(map(wait_for_result, futures))
        finally:
            cancel_event.set()
            pool.shutdown(cancel_futures=True)


def iterate_completed(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    task: str,
    executor: Executor,
    max_pending: int,
) -> Iterator[Result]:
    """Yield the result of `function` for each item as it finishes, reporting progress.

    Items are submitted only while the caller iterates, and closing the iterator cancels those that
    have not started.

    Parameters
    ----------
    function : callable
    items : sequence
    task : str
        The description in progress reports.
    executor : concurrent.futures.Executor
    max_pending : int
        The maximum number of submitted items whose result has not been yielded.

    Yields
    ------
    object
    """
    unsubmitted_items, futures = iter(items), set[Future[Result]]()
    try:
        for finished_count in range(len(items)):
            for item in islice(unsubmitted_items, max_pending - len(futures)):
                futures.add(executor.submit(function, item))
            report_progress(task, finished_count / len(items))
            while not (finished := wait(futures, HEARTBEAT_SECONDS, FIRST_COMPLETED).done):
                report_progress(task, finished_count / len(items))
            futures.remove(future := finished.pop())
            yield future.result()
        report_progress(task, 1.0)
    finally:
        for future in futures:
            future.cancel()


def iterate_parallel(
    function: Callable[[Item], Result], items: Sequence[Item], task: str, thread_count: int
) -> Iterator[Result]:
    """Apply `iterate_completed` to a thread pool. Closing the iterator also ends running items.

    Parameters
    ----------
    function : callable
        Its calls of `map_parallel` run sequentially, unless there is only one item.
    items : sequence
    task : str
    thread_count : int

    Yields
    ------
    object
    """
    context, cancel_event = copy_context(), threading.Event()

    def raise_if_cancelled(*_: Any) -> None:
        if cancel_event.is_set():
            raise Cancelled

    def process_item(item: Item) -> Result:
        _callback.set(raise_if_cancelled)
        _is_pool_thread.set(len(items) > 1)
        with limit_blas_threads():
            return function(item)

    pool = ThreadPoolExecutor(thread_count)
    try:
        yield from iterate_completed(
            lambda item: context.copy().run(process_item, item), items, task, pool, 2 * thread_count
        )
    finally:
        cancel_event.set()
        pool.shutdown(wait=False, cancel_futures=True)


_get_cpu_count = cache(cpu_count)
_get_thread_pool_controller = cache(ThreadpoolController)
_is_blas_limited = ContextVar("is_blas_limited", default=False)
_limit_lock = threading.Lock()
_active_limit_count = 0
_first_limiter: Any = None  # holds the thread counts from before any limit was set
_warning_filters = ExitStack()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread inside the block.

    On small matrices BLAS threads gain little, and on a busy machine they are ten times slower.

    The BLAS limit is process-wide, and only the thread that set it can reliably remove it. Each of
    several concurrent callers therefore restores the thread counts that the first one recorded.
    The last also restores the warning filters, which libraries modify without thread safety.
    """
    global _active_limit_count, _first_limiter
    with _limit_lock:
        limiter = _get_thread_pool_controller().select(user_api="blas").limit(limits=1)
        if not _active_limit_count:
            _first_limiter = limiter
            _warning_filters.enter_context(warnings.catch_warnings())
        _active_limit_count += 1
    is_outermost, token = not _is_blas_limited.get(), _is_blas_limited.set(True)
    try:
        # The OpenMP limit is per thread.
        with _get_thread_pool_controller().select(user_api="openmp").limit(limits=1):
            yield
    finally:
        _is_blas_limited.reset(token)
        with _limit_lock:
            _active_limit_count -= 1
            if is_outermost:
                _first_limiter.restore_original_limits()
            if not _active_limit_count:
                _warning_filters.close()
