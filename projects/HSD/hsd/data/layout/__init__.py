"""How a data folder's files are listed, read and paired with each other, whatever the labels' format."""
