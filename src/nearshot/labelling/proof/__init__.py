"""Checking frozen predictions on random rows, and what that proves about the finished file.

Only goals/ imports this package. docs/how-it-works/labelling.md has the argument. Its terms are:

open row
    A row that is not blank and has no label, so that the finished file holds its prediction.
check
    An audit of the open rows' predictions. They are frozen and sorted with the surest first, and a
    random draw of them is labelled.
place
    An index into that order. A row's position in the input may change, but its place does not.
cut
    The place of the k-th drawn mistake, where k is fixed before the draw.
covered
    Before the cut, and not drawn. The check bounds the number of mistakes in these places.
mending
    Labelling the least sure rows after the drawn ones, until the bound is low enough.

check_plan.py sizes a check, and saved_check.py records it. matched_check.py joins it with the
present input, and findings.py says what the labels then prove. check_history.py keeps all of a
job's checks, and proof_state.py picks the one that counts. outlook.py says when to start one.
"""
