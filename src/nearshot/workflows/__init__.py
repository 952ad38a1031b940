"""What each command on a user's data does, from its input files to its output files.

The command line only parses its arguments, calls one of these modules, and prints the result.
"""
