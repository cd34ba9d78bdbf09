site_name: riskbound
site_description: Fast classifiers, with a certified bound on their error
strict: true
use_directory_urls: false  # The pages then open straight from the disk.
exclude_docs: |
  hooks.py
  __pycache__/
not_in_nav: |
  examples/
hooks: [docs/hooks.py]
watch: [README.md, examples, src]
extra_css: [manual.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # Web fonts come from another host.
  icon:
    logo: material/less-than-or-equal
  favicon: images/icon.svg
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-night, name: Dark colours}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-sunny, name: Light colours}

markdown_extensions:
  - md_in_html
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            extensions: [docs/hooks.py:AsMarkdown]
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Guides:
      - From scikit-learn: guides/engineer.md
      - A table for a paper: guides/statistician.md
      - Costs, a report and SQL: guides/analyst.md
      - Monitored SQL: guides/monitored.md
      - Following the lectures: guides/student.md
  - Models:
      - estimators.md
      - SVR, outliers and ν: kernel-machines.md
      - tuning.md
      - Linear SVMs: linear-svm.md
      - Discriminants, least squares: discriminants.md
      - Ridge, tuned models: ridge.md
      - delta-rule.md
      - basis.md
      - dask.md
      - differences.md
      - patch.md
      - to-sklearn.md
  - Inference:
      - logit and formulas: logit.md
      - Counts, orders and matched sets: outcomes.md
      - Contrasts, comparisons and checks: logit-checks.md
      - Priors and paths: priors.md
  - Certificates:
      - bounds.md
      - operating-points.md
      - AUC and Brier score: score-bounds.md
      - related-rows.md
      - certificates.md
      - default-model.md
      - explaining.md
      - report.md
      - monitoring.md
  - Files:
      - command-line.md
      - tables.md
      - scoring.md
      - export.md
      - model-file.md
  - Theory:
      - theory.md
      - plots.md
      - gallery.md
  - Reference:
      - api.md
      - limits.md
      - compilation.md
      - CHANGELOG.md
      - speed.md
  - Contributing:
      - architecture.md
      - solvers.md
