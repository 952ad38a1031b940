"""What a labelling job can aim at. Each goal is one file, and is listed in catalogue.py."""
