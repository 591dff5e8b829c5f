site_name: unlearn-audit
site_dir: build/manual
use_directory_urls: false
strict: true
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
extra_css: [manual.css]
hooks: [scripts/manual.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Tutorial: index.md
  - concepts.md
  - auditing.md
  - inputs.md
  - suites.md
  - metrics.md
  - unlearning.md
  - publishing.md
  - scaling.md
  - reference.md
  - formats.md
  - extending.md
  - evidence.md
