"""Reading and writing: tables, folders of images, and whole-or-nothing outputs."""
