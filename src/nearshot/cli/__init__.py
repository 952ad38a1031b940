"""The command line. Each command parses its arguments, calls a workflow and prints the result.

A command is a function whose signature gives its flags, and whose docstring is its `--help`. It
imports what is slow to load, such as PyTorch, only when it runs, so that `--help` is quick.
"""
