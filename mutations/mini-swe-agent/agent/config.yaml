agent:
  instance_template: "{{task}}"
  step_limit: 15
  cost_limit: 0 # none
environment:
  timeout: 30
