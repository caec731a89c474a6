"""A whole case. The panel, the command line and the Python API all come through here."""
