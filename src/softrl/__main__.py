import sys

# `python -m` prepends the working directory, where a file such as queue.py would shadow the standard library.
if not sys.flags.safe_path:
    del sys.path[0]

from softrl.cli import main

main()
