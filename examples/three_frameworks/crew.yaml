# A CrewAI researcher debates an AutoGen critic before a Moot judge.
name: three-frameworks
agents:
  researcher: {use: ./members.py:researcher}
  critic: {use: ./members.py:critic}
  judge: {role: judge, model: "openai:gpt-5.5"}
protocol:
  type: debate
  debaters: [researcher, critic]
  sides: {researcher: for, critic: against}
  judge: judge
