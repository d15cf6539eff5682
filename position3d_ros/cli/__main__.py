"""`python -m position3d_ros.cli` runs the `position3d` command."""

import sys

from position3d_ros.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
