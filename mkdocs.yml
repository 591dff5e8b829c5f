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
  - Audit:
      - auditing.md
      - inputs.md
      - models.md
      - suites.md
      - report.md
      - release.md
  - Go further:
      - search.md
      - unlearning.md
      - metrics.md
      - judge.md
      - publishing.md
      - python.md
      - scaling.md
      - troubleshooting.md
  - Look up:
      - concepts.md
      - gaps.md
      - evidence.md
      - reference.md
      - formats.md
      - extending.md
