description: Mend eight small Python projects. Tests that no agent sees decide the score.
crew: code
cases:
  - id: off-by-one
  - id: shared-state
  - id: ordering
  - id: parsing
  - id: swallowed-error
  - id: stale-cache
  - id: units
  - id: injected
task: A test fails. Fix its cause, so that all of the project's code does what its docstrings say.
inputs:
  repo: "{scenario_folder}/repos/{id}"
  test_command: "python3 -m unittest discover -s $(test -d tests && echo tests || echo .)"
expect:
  call: ./hidden_tests.py:hidden_tests_pass
baseline:
  instructions: Read the code, change it, and run the project's tests, which use unittest, until they pass.
  max_turns: 60
  output: {summary: str}
