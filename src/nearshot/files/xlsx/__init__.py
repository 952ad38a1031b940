"""The inside of an xlsx file, and writing an output into the workbook that its rows came from.

An xlsx file is a zip archive of XML *parts*. `editing.py` copies them, and changes only what the
output needs. Lines and columns are counted from 1 throughout, as a spreadsheet counts them.
"""
