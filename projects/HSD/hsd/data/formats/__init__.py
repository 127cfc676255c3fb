"""One reader a format. Each finds its readings of a folder and gives labels as written: no checks, no repairs."""
