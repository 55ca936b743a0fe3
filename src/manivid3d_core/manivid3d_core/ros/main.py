"""The life of a node's process: check the install, start, spin, and stop cleanly."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from manivid3d_core.errors import InputError, ManividError
from manivid3d_core.ros.processes import LAUNCHER, NEEDS_WORKSPACE

if TYPE_CHECKING:
    from rclpy.node import Node

_stop = False  # not an Event, whose lock a signal handler could deadlock on


def require_ros() -> None:
    """Exit with advice unless nodes can run. Each `nodes/__init__.py` calls this first."""
    for module in ("rclpy", "manivid3d_msgs.msg"):
        try:
            importlib.import_module(module)
        except ImportError as error:
            print(f"error: {error}; {NEEDS_WORKSPACE}", file=sys.stderr)
            raise SystemExit(2) from None


def request_stop() -> None:
    """Make `run` return 0 after the current callback. Any thread may call this."""
    global _stop
    _stop = True


def stop_requested() -> bool:
    """Whether to stop: asked to, signalled, or orphaned by the launcher. Long work polls this."""
    launcher = os.environ.get(LAUNCHER)
    return _stop or (launcher is not None and launcher != str(os.getppid()))


def run(node_factory: Callable[[], "Node"]) -> int:
    """Spin a node until it is stopped, and return the exit status.

    `destroy_node` is called while publishing still works, so a node may say its last words there.
    Any nodes that it lists as its `companions` spin with it.
    """
    require_ros()
    from rclpy.logging import get_logger

    logger = get_logger("manivid3d")
    try:
        with ExitStack() as cleanup:
            _on_signals(signal.default_int_handler)  # loading may be slow, and is safe to abandon
            start_ros(cleanup)
            node = node_factory()
            # Collections would walk all that was imported: between two ticks, and again at exit.
            gc.freeze()
            _on_signals(lambda *_: request_stop())
            cleanup.callback(node.destroy_node)
            logger = node.get_logger()
            _spin(node)
    except KeyboardInterrupt:
        pass
    except ManividError as error:
        logger.error(str(error))
        return error.exit_status
    return 0


def _on_signals(handler: Callable[..., object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def start_ros(cleanup: ExitStack, context: Any = None, args: list[str] | None = None) -> None:
    """Start ROS until `cleanup`. The defaults are the global context and our command line."""
    import rclpy

    try:
        # rclpy's own handlers would shut the context down under a running callback.
        rclpy.init(args=args, context=context, signal_handler_options=rclpy.SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS refused to start: {' '.join(str(error).split())}") from None
    cleanup.callback(rclpy.try_shutdown, context=context)


def _spin(node: "Node") -> None:
    from rclpy.executors import SingleThreadedExecutor

    executor = SingleThreadedExecutor()
    for each in (node, *getattr(node, "companions", ())):
        executor.add_node(each)
    while not stop_requested():
        executor.spin_once(timeout_sec=0.1)  # Python sees signals only between waits
