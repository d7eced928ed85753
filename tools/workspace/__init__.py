"""`workspace`: a copy of a folder for each run, which its agents read, edit and run commands in."""
