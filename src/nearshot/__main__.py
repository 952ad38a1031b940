"""The entry point for `python -m nearshot`, which is the same as the `nearshot` command."""

from nearshot.cli.app import main

if __name__ == "__main__":
    main()
