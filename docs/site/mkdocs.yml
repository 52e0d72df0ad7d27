# `make docs` builds this. MkDocs refuses a configuration that lies directly among its pages.
site_name: kerngen
docs_dir: ..
site_dir: ../../build/docs
exclude_docs: /site/
# So that the built pages open from the disk, with no server.
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [hooks.py]
not_in_nav: /repository/

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - md_in_html
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../..]
          options:
            docstring_section_style: list
            # Options that belong together share one entry, as in "rtol, atol".
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            filters: ["!^_", "^__(call|getitem|contains|len|array|dlpack)__$"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - tutorial.md
  - coming-from.md
  - Everyday use:
      - models.md
      - solving.md
      - results.md
      - events.md
      - noise.md
      - gradients.md
      - fitting.md
      - command-line.md
  - More kinds of model:
      - functions.md
      - arrays.md
      - reactions.md
      - delays.md
      - complex.md
      - sbml.md
      - cellml.md
      - large-models.md
      - hazards.md
  - More kinds of job:
      - steady-states.md
      - dosing.md
      - petab.md
      - frameworks.md
      - carrying-on.md
      - elementwise.md
  - Running elsewhere:
      - targets.md
      - scaling.md
      - vendoring.md
      - c-interface.md
  - Look-up:
      - reference.md
      - limits.md
      - benchmarks.md
      - architecture.md
