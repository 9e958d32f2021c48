"""`python -m numformer` is the `numformer` command."""

from numformer.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
