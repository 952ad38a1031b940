"""Tables, and the reading of their cells as numbers, dates, times, lists, labels and images.

Tables here are already in memory: `nearshot.files` reads them from files.

A "spelling" is the text in which a value is written, such as "1.234,50". A "reading" is a value
that a spelling could stand for. Some spellings have several readings, so the rest of the column,
the file or the examples must settle which is meant.
"""
