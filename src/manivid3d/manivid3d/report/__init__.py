"""One HTML page of evidence about policies, from any set of runs."""

from importlib.util import find_spec

from manivid3d_core.errors import MissingDependencyError


def require(*modules: str) -> None:
    """Refuse early, and by name, if a package of the `report` extra is absent."""
    if absent := [module for module in modules if find_spec(module) is None]:
        raise MissingDependencyError(
            f"{', '.join(absent)} cannot be imported; install the extra manivid3d[report]"
        )
