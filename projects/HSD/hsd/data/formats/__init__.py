"""A module for each format, with its reader and any writer. Readers give labels as written: no checks, no repairs."""
