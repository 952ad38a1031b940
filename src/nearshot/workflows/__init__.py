"""Files in, files out: what each command on data does."""
