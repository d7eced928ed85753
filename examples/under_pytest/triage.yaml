agents:
  sorter: {instructions: You sort a software company's support tickets.}
  writer: {role: writer}
protocol:
  type: pipeline
  steps:
    - {name: sort, agent: sorter, task: Is the service down?, output: {outage: bool}}
    - {name: page, agent: writer, task: Write one line to wake the engineer on call., when: sort.outage}
budget: {calls: 6}
