#!/usr/bin/env bash
# What a compute node runs. It has only the job's folder in common with pi-bg.
spool=$1 retries=$2 deadline=$3
n=$(sed -n "$((${SLURM_ARRAY_TASK_ID:-0} + 1))p" "$spool/round")
rm -f "$spool/$n.exit" "$spool/$n.stop"
# This has pi-bg ask Slurm now, and not at its next turn.
trap ': >"$spool/$n.stop"; exit 143' TERM
: >>"$spool/$n.log"

command=()
while IFS= read -rd '' word; do command+=("$word"); done <"$spool/command"
if [[ -e $spool/$n.item ]]; then
  IFS= read -rd '' item <"$spool/$n.item"
  command+=("$item")
fi

# A warning of the time limit, as from --signal=B:USR1@60, is meant for the command.
trap 'kill -USR1 "$child"' USR1
trap 'kill -USR2 "$child"' USR2

for ((attempt = 1; ; attempt++)); do
  "${command[@]}" >>"$spool/$n.log" 2>&1 </dev/null &
  child=$!
  if ((deadline > 0)); then
    { sleep "$((deadline > $(date +%s) ? deadline - $(date +%s) : 0))" && kill "$child" && sleep 3 && kill -KILL "$child"; } 2>/dev/null &
  fi
  # A signal also ends a wait.
  while kill -0 "$child" 2>/dev/null; do wait "$child"; done
  wait "$child"
  code=$?
  ((deadline > 0 && $(date +%s) >= deadline)) && code=timeout
  [[ $code == 0 || $code == timeout ]] || ((attempt > retries)) && break
  echo "[pi-bg] exit code $code; trying again" >>"$spool/$n.log"
  sleep "$((attempt < 7 ? $4 << (attempt - 1) : $4 * 64))"
done

echo "$code $attempt" >"$spool/$n.new" && mv "$spool/$n.new" "$spool/$n.exit"
[[ $code == timeout ]] && exit 124
exit "$code"
