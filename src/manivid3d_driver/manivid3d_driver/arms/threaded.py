"""An SDK as an `Arm`. Its calls run on a thread of their own, so none can stall the watchdog."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from manivid3d_core.arrays import Array
from manivid3d_driver.arm import Arm, ArmError, ArmState
from manivid3d_driver.arms.sdk import Sdk

_RETRY = 1.0  # seconds between attempts to connect
_JUMP = 1.0  # seconds between two polls that mean a jump of the clock, and no slow SDK
_TIMEOUT = 5.0  # seconds to wait for the SDK, where the caller has to wait


class SdkArm(Arm):
    """Each `poll` has the thread send the newest command, new or not, and take a reading.

    After a refusal, an error or a wait of `stall` seconds, nothing is sent until `acquire`:
    the commands in between are lost, so a later one would make the arm jump.
    """

    def __init__(
        self, sdk: Sdk, clock: Callable[[], float] = time.monotonic, stall: float = 0.15
    ) -> None:
        self.trouble, self.has_freedrive = "connecting", sdk.has_freedrive
        self._sdk, self._clock, self._stall = sdk, clock, stall
        self._callback: Callable[[ArmState], None] = lambda _: None
        self._wake, self._lock = threading.Event(), threading.Lock()
        self._jobs: deque[tuple[Callable[[], None], Future[None]]] = deque()
        self._readings: deque[ArmState] = deque(maxlen=1)
        self._command: Array | None = None
        self._failure: str | None = None
        self._asked: float | None = None
        self._sending = self._connected = self._closed = False
        self._retry = self._polled = 0.0
        # A daemon, since a call that never returns must not keep the process alive.
        self._thread = threading.Thread(target=self._work, name="sdk", daemon=True)
        self._thread.start()

    def listen(self, callback: Callable[[ArmState], None]) -> None:
        self._callback = callback

    def poll(self) -> None:
        now, asked = self._clock(), self._asked
        has_jumped, self._polled = abs(now - self._polled) > _JUMP, now
        if asked is None or has_jumped:
            self._asked = now
        elif self._command is not None and now - asked > self._stall:
            self._fail(f"the SDK has not answered for {self._stall} s")
        self._wake.set()
        if self._readings:
            self._callback(self._readings.pop())
        with self._lock:
            failure, self._failure = self._failure, None
        if failure:
            raise ArmError(failure)

    def acquire(self) -> None:
        self._call(self._sdk.acquire)
        with self._lock:
            self._sending, self._command, self._failure = True, None, None

    def send(self, positions: Array) -> None:
        with self._lock:
            self._command = positions if self._sending else None
        self._wake.set()

    def halt(self, engaged: bool) -> None:
        self._call(self._after_last_command(lambda: self._sdk.halt(engaged)))

    def freedrive(self) -> None:
        self._call(self._after_last_command(self._sdk.freedrive))

    def release(self) -> None:
        self._submit(self._after_last_command(self._sdk.release))

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._thread.join(_TIMEOUT)

    def _submit(self, job: Callable[[], None]) -> Future[None]:
        done: Future[None] = Future()
        self._jobs.append((job, done))
        self._wake.set()
        return done

    def _call(self, job: Callable[[], None]) -> None:
        done = self._submit(job)
        try:
            done.result(_TIMEOUT)
        except TimeoutError:
            done.cancel()
            raise ArmError(f"the SDK has not answered for {_TIMEOUT:g} s") from None

    def _after_last_command(self, call: Callable[[], None]) -> Callable[[], None]:
        """A job that stops the sending of commands, and then makes the call."""

        def job() -> None:
            with self._lock:
                self._sending, self._command = False, None
            call()

        return job

    def _fail(self, why: str) -> None:
        with self._lock:
            if self._sending:
                self._failure = why
            self._sending, self._command, self.trouble = False, None, why

    def _work(self) -> None:
        closing = False
        while not closing:
            self._wake.wait()
            self._wake.clear()
            closing, jobs = self._closed, len(self._jobs)  # these follow the command that goes now
            self._exchange()
            for _ in range(jobs):
                self._run(*self._jobs.popleft())
            self._asked = None
        self._disconnect()

    def _exchange(self) -> None:
        try:
            if not self._connected:
                if time.monotonic() < self._retry or self._closed:
                    return
                self._sdk.connect()
                self._connected = True
            if (command := self._command) is not None:
                self._sdk.send(command)
            stamp, positions = self._clock(), self._sdk.read()
        except ArmError as refusal:
            self._fail(str(refusal))
        except Exception as error:
            self._fail(f"the SDK is disconnected: {error}")
            self._disconnect()
        else:
            self.trouble = "the SDK returns nothing new" if positions is None else ""
            if positions is not None:
                self._readings.append(ArmState(stamp, positions))

    def _run(self, job: Callable[[], None], done: Future[None]) -> None:
        if not done.set_running_or_notify_cancel():
            return
        try:
            if not self._connected:
                raise ArmError(self.trouble)
            job()
        except Exception as error:
            known = isinstance(error, ArmError)
            done.set_exception(error if known else ArmError(f"the SDK failed: {error}"))
        else:
            done.set_result(None)

    def _disconnect(self) -> None:
        self._connected, self._retry = False, time.monotonic() + _RETRY
        with suppress(Exception):  # the link may be gone already
            self._sdk.disconnect()
