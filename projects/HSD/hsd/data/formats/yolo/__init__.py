"""YOLO: text files, the files that name their classes, and the ways in which tools lay them out."""
