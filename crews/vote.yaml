description: Three agents answer alone, and the commonest answer wins.
agents:
  analyst: {role: analyst}
  researcher: {role: researcher}
  critic: {role: critic}
protocol:
  type: vote
  voters: [analyst, researcher, critic]
