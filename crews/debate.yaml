description: An advocate and a critic argue a motion, and a judge decides.
agents:
  pro: {role: advocate}
  con: {role: critic}
  judge: {role: judge}
protocol:
  type: debate
  debaters: [pro, con]
  sides: {pro: for, con: against}
  rounds: 1
  judge: judge
