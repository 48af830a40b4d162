"""Builds the manual. It needs the installed package, and no network."""

import importlib.metadata

project = "structjax"
release = importlib.metadata.version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 2

default_role = "literal"  # Docstrings mark code with single backticks, as Markdown does.
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # With their shapes, the annotations would bury the signatures.
napoleon_attr_annotations = False
napoleon_use_ivar = True

html_theme = "furo"
html_show_copyright = False
