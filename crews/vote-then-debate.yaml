description: Three agents answer alone, and debate before a judge only if their answers differ.
agents:
  analyst: {role: analyst}
  researcher: {role: researcher}
  critic: {role: critic}
  judge: {role: judge}
protocol:
  type: vote
  voters: [analyst, researcher, critic]
  lead: 3
  escalate: {type: debate, debaters: [analyst, critic], judge: judge}
