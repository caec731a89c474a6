"""The napari plugin. Nothing else imports napari, Qt or magicgui."""
