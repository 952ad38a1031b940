"""The conversion of a table's columns to the matrix of features that a learner attends over.

A *plain* column (numbers, dates, times, categories or choices) is turned into numbers directly. An
*encoded* column (text or images) goes through pretrained encoders.
"""
