site_name: xmsa
site_dir: build/site
theme: readthedocs
strict: true
exclude_docs: "*.py"
validation:
  links:
    anchors: warn
    unrecognized_links: warn
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.arithmatex
extra_javascript:
  - https://cdn.jsdelivr.net/npm/mathjax@2/MathJax.js?config=TeX-MML-AM_CHTML
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warn_missing_types: false
            filters: public
            inherited_members: true
            show_root_heading: true
            show_source: false
            show_bases: false
