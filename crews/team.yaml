description: A manager shares a task among a researcher, an analyst and a writer.
agents:
  manager: {role: manager}
  researcher: {role: researcher}
  analyst: {role: analyst}
  writer: {role: writer}
protocol:
  type: hierarchy
  manager: manager
  workers: [researcher, analyst, writer]
  rounds: 2
  output:
    answer: {type: str, description: "The whole result, in Markdown."}
    open_questions: list[str]
