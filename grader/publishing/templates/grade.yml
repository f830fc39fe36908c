# Feedback on every push. Official marks come from the instructor's own copy of the grader.
name: Grade
on:
  push:
    branches: ["**"]  # a tag's commit has been graded already
  workflow_dispatch:
permissions:
  contents: read
jobs:
  grade:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      # Classroom 50 adds a workflow of its own, and one grading of a push is enough.
      - name: Look for another grader
        id: look
        run: |
          if [ -e .github/workflows/autograde.yaml ]; then
            echo "Nothing was graded here, since Classroom 50 grades this repository." >> "$GITHUB_STEP_SUMMARY"
          else
            echo "grade=yes" >> "$GITHUB_OUTPUT"
          fi
      - uses: actions/setup-python@v6
        if: steps.look.outputs.grade
        id: python
        with:
          python-version: "3.15"
      # Restored and saved apart, since the plain cache action saves nothing from a red run.
      - uses: actions/cache/restore@v5
        if: steps.look.outputs.grade
        id: cache
        with:
          path: .venv
          key: venv-${{ runner.os }}-${{ steps.python.outputs.python-version }}-${{ hashFiles('pyproject.toml', 'constraints.txt') }}
      - name: Set up
        if: steps.look.outputs.grade
        run: make setup
      - uses: actions/cache/save@v5
        if: steps.look.outputs.grade && steps.cache.outputs.cache-hit != 'true'
        with:
          path: .venv
          key: ${{ steps.cache.outputs.cache-primary-key }}
      - name: Grade the modules that you have begun
        if: steps.look.outputs.grade
        run: make ci
      - uses: actions/upload-artifact@v6
        if: ${{ steps.look.outputs.grade && !cancelled() }}
        with:
          name: reports
          path: reports/
          if-no-files-found: ignore
