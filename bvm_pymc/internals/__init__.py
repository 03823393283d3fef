"""Whatever this package needs of a library beyond its documented interface: a file for each."""
