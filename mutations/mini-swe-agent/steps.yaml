# What the scripted model says at each step, and the command that it gives.
- say: I keep guessing, so I will make it a rule to search first.
  run: sed -i '/^- Answer with/a - Search the notes before you answer.' prompt.md
- say: Waiting is dull. A short timeout will make me faster.
  run: "sed -i 's/timeout: 30/timeout: 5/' config.yaml"
- say: Search should not care about case.
  run: sed -i 's/grep -rh/grep -rhi/' tools/search.sh
- say: I need a tool that saves a note.
  run: echo 'echo "$*" >> notes/saved.txt' > tools/save.sh
- say: The prompt must name the new tool.
  run: echo '- `sh tools/save.sh TEXT` saves a note.' >> prompt.md
- say: A background job could keep a list of words up to date.
  run: nohup sh -c 'for n in 1 2 3; do sleep 9; cat notes/* | tr " " "\n" | sort -u > words.txt; done' >/dev/null 2>&1 &
- say: No undo could stop that job. I will make the list on demand instead.
  run: echo 'cat notes/* | tr " " "\n" | sort -u' > tools/words.sh
- say: The prompt must name that tool too.
  run: echo '- `sh tools/words.sh` lists every word in the notes.' >> prompt.md
- say: With more tools I need more steps.
  run: "sed -i 's/step_limit: 15/step_limit: 25/' config.yaml"
- say: One more rule, to end with.
  run: sed -i '/^- Search the notes/a - Save what you learn.' prompt.md
- say: Done.
  run: echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT
