"""The file of labels, and how its labels find their rows again after the input has changed.

The *input* is the table that is being labelled. A *stored row*, or saved row, is a row that the
file of labels has a record of, because it was once labelled or skipped. The modules fall into three
groups:

- Keeping labels. `label_store` holds a job's labels and classes, and `class_editor` changes the
  classes. Both write through `label_file`, which knows the tables, and `database`, which guards
  the file.
- Opening a file of labels. `reconciliation` decides whether a row's stored label or the input's
  own one counts. It first finds each stored row in the input, by `unchanged_rows` and then by
  `edited_rows`, which both work on a `comparison` of cells in their `standard_spelling`.
- Finding rows of which only a hash was kept, as for a check's frozen answers: `fingerprint`.
"""
