model: {name: "openai:gpt-4o-mini", base_url: "${OPENAI_BASE_URL}", price: {input: 0.15, output: 0.6}}
agents:
  researcher: {instructions: You are a researcher.}
  writer: {instructions: You are a writer.}
  critic: {instructions: You are a critic.}
protocol:
  type: pipeline
  steps:
    - {name: facts, agent: researcher}
    - {name: draft, agent: writer}
    - {name: review, agent: critic}
