description: A researcher collects the facts, and a writer drafts until a critic approves.
agents:
  researcher: {role: researcher}
  writer: {role: writer}
  critic: {role: critic}
protocol:
  type: pipeline
  steps:
    - name: facts
      agent: researcher
      task: Collect the facts that the task needs.
      output: {findings: {type: list, items: str, min: 1}, unknowns: "list[str]"}
    - name: report
      agent: writer
      task: Write a report that answers the task from these facts.
      output: {title: str, answer: {type: str, description: "The report itself, in Markdown."}}
      review: {by: critic, rounds: 1}
