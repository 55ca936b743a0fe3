"""`python -m manivid3d`."""

from manivid3d.cli import main

main()
