# An on-call agent without its model. Usage: sh agent.sh COMMAND [ARGUMENT...]
set -e

setting() { sed -n "s/^ *$1: *\([^ ]*\).*/\1/p" config.yaml; }

case $1 in
setting) setting "$2" ;;
prompt) cat AGENTS.md ;;
skills) sed -n 's/^name: //p' skills/*/SKILL.md ;;
skill) find "skills/$2" -name '*.md' -exec cat {} + ;;
tool) sh "tools/$2.sh" ;;
resource) cat "resources/$2" ;;
ask)
    text=$2
    while read -r step; do text=$(echo "$text" | sh "tools/$step.sh"); done <pipeline.txt
    echo "$text"
    ;;
finish) for hook in hooks/*; do if [ -x "$hook" ]; then "$hook"; fi; done ;;
recall) find "$(setting notes)" -type f -exec cat {} + ;;
remember)
    notes=$(setting notes)
    if [ -d "$notes" ]; then notes=$notes/$(echo "$2" | cksum | cut -d' ' -f1).txt; fi
    echo "$(setting author): $2" >>"$notes"
    ;;
*) exit 2 ;;
esac
