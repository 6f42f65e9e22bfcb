# shellcheck shell=bash disable=SC2013,SC2154,SC2317
# What a compute node runs. It has only the job's folder in common with pi-bg. `spool.rs` puts the
# #SBATCH lines above this, and sets spool, key, tasks, attempt, dir and deadline.
index=${SLURM_ARRAY_TASK_ID:-0}
n=${tasks[index]}
log=$spool/$n.log
signals=(HUP INT QUIT TERM USR1 USR2 ALRM XCPU)

# If pi-bg never heard of this submission, it may have withdrawn it and made another.
ln -s "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID};$SLURM_CLUSTER_NAME" "$spool/$key.claim" 2>/dev/null
if [[ $(readlink "$spool/$key.claim") != [0-9]* ]]; then
  echo "pi-bg has withdrawn this job, or this node does not share $spool" >&2
  exit 1
fi

finish() {
  echo "$1 $attempt" >"$spool/$n.new" && mv "$spool/$n.new" "$spool/$n.exit"
}

rm -f "$spool/$n.exit" "$spool/$n.stop"
: >>"$log"
: >"$spool/$n.start"
# Slurm starts a job in /tmp if it cannot enter its directory.
if ! (cd "$dir") 2>/dev/null; then
  finish no-directory
  exit 1
fi

command=()
while IFS= read -rd '' word; do command+=("$word"); done <"$spool/command"
if [[ -e $spool/$n.item ]]; then
  IFS= read -rd '' item <"$spool/$n.item"
  command+=("$item")
fi

# Without cgroups, Slurm's last KILL misses a program whose shell has died. This orphan is missed
# too, and ends the rest once this script is gone.
exec 191> >(trap '' "${signals[@]}"; { read -r _; kill -KILL -- "-$$"; } <&0 &)

if ((deadline > 0)); then
  # The wrapper cancels the job at its timeout. This is for when the wrapper is down.
  (
    trap '' "${signals[@]/TERM/HUP}"
    sleep "$((deadline > $(date +%s) ? deadline - $(date +%s) : 0))" &&
      { scancel "$SLURM_JOB_ID" || kill -TERM -- "-$$"; }
  ) 191>&- &
fi

# Output also goes where the person's --output and --error say.
copiers=()
if [[ /dev/fd/1 -ef $spool/$key-$index.said ]]; then
  exec 192>>"$log"
else
  exec 192> >(trap '' "${signals[@]}"; exec tee -a "$log" 191>&-)
  copiers+=($!)
fi
if [[ /dev/fd/2 -ef /dev/fd/1 ]]; then
  exec 193>&192
else
  exec 193> >(trap '' "${signals[@]}"; exec tee -a "$log" >&2 191>&- 192>&-)
  copiers+=($!)
fi

# Waits for processes to end, for at most $1 tenths of a second.
outwait() {
  local tenths=$1 pid
  for pid in "${@:2}"; do
    while kill -0 "$pid" 2>/dev/null; do
      ((tenths-- > 0)) || return 1
      sleep 0.1
    done
  done
}

# Prints the outermost processes, from $2 down, that have a handler for signal number $1. A shell
# always has one for INT, so that goes to all of them, as it does in a terminal.
handlers() {
  local mask file
  mask=$(sed -n 's/^SigCgt:\s*//p' "/proc/$2/status" 2>/dev/null)
  if (((16#${mask:-0} >> ($1 - 1)) & 1)); then
    echo "$2"
    (($1 == 2)) || return
  fi
  for file in $(grep -ls "^PPid:\s*$2\$" /proc/[0-9]*/status); do
    handlers "$1" "${file//[^0-9]/}"
  done
}

# Slurm signals either this script alone or every process, and a program must not be told twice.
# The witness is a process that dies in the second case.
start_witness() {
  (trap - INT QUIT; ulimit -c 0; exec sleep 1000000000) 191>&- 192>&- 193>&- 194>&- &
  witness=$!
  disown "$witness"
}

on_signal() {
  if outwait 10 "$witness"; then
    were_all_told=1
    [[ $1 == TERM ]] && is_stopping=1 && : >"$spool/$n.stop"
    start_witness
  else
    local pids
    pids=$(handlers "$(kill -l "$1")" "$child")
    # shellcheck disable=SC2086
    kill "-$1" ${pids:-$child} 2>/dev/null
  fi
}

# This lives as long as any process of the command has the pipe open.
exec 194> >(trap '' "${signals[@]}"; exec cat 191>&- 192>&- 193>&-)
holder=$!

start_witness
is_stopping=0 were_all_told=0
for signal in "${signals[@]}"; do
  # shellcheck disable=SC2064
  trap "on_signal $signal" "$signal"
done
# Bash would have a command in the background ignore INT and QUIT, and take its input away.
(trap - INT QUIT; exec "${command[@]}") <&0 >&192 2>&193 191>&- 192>&- 193>&- &
child=$!
exec 192>&- 193>&- 194>&-

# A signal also ends a wait.
while kill -0 "$child" 2>/dev/null; do wait "$child"; done
wait "$child"
code=$?
# The command's shell dies of a signal at once, while its program may be saving its work. Slurm would
# kill that as soon as this script ended.
((is_stopping || were_all_told && code > 128)) && outwait 1000000000 "$holder"
outwait 50 "${copiers[@]}"
finish "$code"
exit "$code"
