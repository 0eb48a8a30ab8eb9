# The hooks use the tools of the environment that `make lint` creates, so their versions match CI's.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .conda/bin/ruff check --fix
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .conda/bin/ruff format
        language: system
        types_or: [python, pyi]
      - id: mypy
        name: mypy
        entry: .conda/bin/mypy
        language: system
        files: ^python/
        pass_filenames: false
      - id: lintr
        name: lintr
        entry: make lint-r
        language: system
        types: [r]
        pass_filenames: false
      - id: actionlint
        name: actionlint
        entry: .conda/bin/actionlint
        language: system
        files: ^\.github/workflows/
