site_name: Moot
site_description: Crews of role-specialised agents over a durable message bus
site_dir: build/site
strict: true
hooks: [docs/site/hooks.py]
exclude_docs: /site/
not_in_nav: /repository/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

extra_css: [site.css]

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight:
      extend_pygments_lang: [{name: yml, lang: yaml}]
  - pymdownx.superfences:
      custom_fences:
        - {name: mermaid, class: mermaid, format: !!python/name:pymdownx.superfences.fence_code_format ""}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/api]  # the hooks put the packages there, laid out as they are installed
          options:
            inherited_members: true
            members_order: alphabetical
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Build a crew:
          - crew-files.md
          - protocols.md
          - models.md
          - local-models.md
          - strategies.md
      - Equip its agents:
          - tools.md
          - local-tools.md
          - network-tools.md
          - skills.md
          - memory.md
          - knowledge.md
          - safety.md
      - Put it to work:
          - conversations.md
          - documents.md
          - batches.md
          - workspace.md
          - sandbox.md
      - Follow and control runs:
          - runs.md
          - viewer.md
          - tracing.md
      - Measure and improve it:
          - evals.md
          - scenarios.md
          - tuning.md
      - Deploy it:
          - python.md
          - server.md
          - standard-protocols.md
          - a2a.md
          - ag-ui.md
          - postgres.md
          - Running on workers: cluster.md
      - Migrate or extend:
          - importing.md
          - other-frameworks.md
          - extending.md
  - Reference:
      - glossary.md
      - cli.md
      - Python API:
          - Overview: api.md
          - api/moot.md
          - api/moot.spec.md
          - api/moot.protocols.md
          - api/moot.tools.workspace.md
          - api/moot.models.md
          - api/moot.evals.md
          - api/moot.testing.md
          - api/moot.server.md
          - api/moot.cluster.md
          - api/moot.interop.md
      - upgrading.md
      - benchmarks.md
      - architecture.md
      - repository/CONTRIBUTING.md
