description: A planner and a coder change a copy of a project, until its tests pass and a reviewer approves.
instructions: |
  A failing test is fixed at its cause: never by weakening, skipping or deleting it, or with code that only suits it.
inputs:
  repo: {type: str, description: "The project's folder. The crew works on a copy."}
  test_command: {type: "str?", description: "The shell command that runs its tests, if not pytest or unittest."}
tools:
  repo: {use: workspace, root: "{repo}", timeout: 300}
agents:
  planner:
    goal: Find what must change in the project, and why.
    instructions: |
      Read the code that the task and the test output point to, and search for its other uses. You cannot change files.
    tools: &reading [repo_read, repo_list, repo_search]
    max_turns: 20
  coder:
    goal: Make the smallest change that does the task properly.
    instructions: |
      Read a file before you edit it, and keep to the project's style. Run the tests to check your work.
    tools: [repo]
    max_turns: 40
  reviewer:
    goal: Approve only a change that does the task and breaks nothing.
    instructions: |
      Judge by the diff, and read the code around it where you need to. You cannot change files.
      Reject a change that weakens, skips or deletes a test, or alters how tests are run, unless the task asks for that.
      Reject code that only suits the tests, and changes that the task does not need. Do not reject for taste.
    tools: *reading
    max_turns: 20
protocol:
  type: pipeline
  steps:
    - name: tests_before
      call: moot.crews.coding:first_tests
      idempotent: true
    - name: plan
      agent: planner
      task: "Read the code, then write a short plan for the coder: the cause or the need, which files to change, and how."
    - name: work
      until: tests.passed and review.approved
      max_rounds: 4
      steps:
        - name: change
          agent: coder
          needs: [tests_before, plan, change, tests, diff, review]
          task: Change the project's files with your tools, so that the task is done. Then say briefly what you changed.
        - name: tests
          call: moot.crews.coding:run_tests
          idempotent: true
        - name: diff
          call: moot.crews.coding:diff_so_far
          idempotent: true
        - name: review
          agent: reviewer
          when: tests.passed
          needs: [tests_before, tests, diff, review]
          task: The tests pass. Review the diff, which holds every change so far, against the task.
          output:
            summary: {type: str, description: "What the diff changes, for the person who gave the task."}
            feedback: {type: str, description: "What must change, most important first. If nothing must, why it will do."}
            approved: bool
budget: {calls: 260}
