"""Tables, and what their cells mean. Nothing here opens a table's file."""
