name: delphi
agents:
  analyst: {role: analyst}
  optimist: {instructions: You expect things to go well.}
  sceptic: {instructions: You expect things to go badly.}
protocol: {type: ./delphi.py:Delphi, experts: [analyst, optimist, sceptic], rounds: 2}
