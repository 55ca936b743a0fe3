"""Fills a folder all at once, so that a failure or a kill leaves no part of a data set in it."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from manivid3d_core.errors import InputError
from manivid3d_sim.demonstrations import require_empty


@contextmanager
def staged(out: Path) -> Iterator[Path]:
    """A hidden folder, whose content moves into the new or empty `out` if nothing is raised.

    It lies inside `out`, which may be a mount or a hub's clone, and so cannot itself be replaced.
    """
    require_empty(out)
    scratch, existed = out / f".{uuid.uuid4().hex}.part", out.exists()
    try:
        scratch.mkdir(parents=True)
        yield scratch
        # Readers begin with `meta`, so it comes last.
        for path in sorted(scratch.iterdir(), key=lambda path: path.name == "meta"):
            path.rename(out / path.name)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror or error}") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if not existed:
            with suppress(OSError):  # It goes only if it is empty.
                out.rmdir()
