"""`python -m o3d_picasso.cli`."""

import sys

from o3d_picasso.cli import main

if __name__ == "__main__":
    sys.exit(main())
