"""Sphinx's settings for the manual. tools/manual.py gathers the sources beside this file, and runs Sphinx."""

project = "ndgraph"
extensions = ["breathe", "myst_parser", "sphinx.ext.autodoc", "sphinxcontrib.mermaid"]

myst_fence_as_directive = ["mermaid"]
myst_heading_anchors = 3
autodoc_default_options = {
    "members": True,
    "undoc-members": True,
    "inherited-members": "object, list, tuple, Exception, BaseException, Enum, IntEnum, int",
}
autodoc_typehints = "none"
default_role = "literal"
breathe_projects = {project: "../doxygen"}
breathe_default_project = project
breathe_domain_by_extension = {"h": "c"}

html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["wide.css"]
html_title = project
html_show_copyright = False
html_show_sourcelink = False
