"""Labelling tools' own formats. Each module only says what is drawn on which picture; `finding` does the rest."""
