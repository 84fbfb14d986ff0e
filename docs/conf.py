"""Sphinx's settings for the manual, which `make docs` builds."""

import sys
from pathlib import Path

import dicegym

sys.path.append(str(Path(__file__).parent / "_ext"))

project = "dicegym"
author = copyright = "The dicegym authors"
release = dicegym.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "manual"]

myst_heading_anchors = 6  # The same anchors as on GitHub.
myst_enable_extensions = ["attrs_inline"]
highlight_language = "none"

default_role = "code"  # Docstrings put code between single backticks.
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False  # Those of other libraries are in their own manuals.
maximum_signature_line_length = 80
napoleon_numpy_docstring = False
napoleon_use_ivar = True
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"dicegym {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_copy_source = False
