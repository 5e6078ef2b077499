#!/bin/sh
# Stands in for the runner, in the server's working directory. Its first word says what to do, and
# the folder `host` stands for every machine's disk.
set -eu
[ "$1" != --print_results_path ] || shift
echo "$*" >> calls
verb=$1
shift

# Ends with the test, whose folder goes.
await() { until [ -e "$1" ] || [ ! -e calls ]; do sleep 0.05; done; }
occupy() { exec 9> "lock-$1" && { flock -n 9 || echo "$1" >> shared; }; }
leave_results() {
    mkdir -p host
    echo "$1" > "host/$1.out"
    echo "RESULTS: host/$1."
}
leave_receipt() {
    printf '{"host": "%s", "user": "ann", "stem": "run", "fate": %s}' "$1" "$2" > "$ZEROSIM_RECEIPT"
}

case $verb in
say) printf '[%s]' "$@" ;;
exit) echo "error: it went wrong" >&2 && exit "$1" ;;
sick) [ "$1" != "$2" ] || exit 3 ;;
gate) echo $$ > "$1.pid" && await "$1" ;;
results) echo "RESULTS: decoy" && leave_results "$1" ;;
work)
    occupy "$1"
    touch "busy-$1" && sleep 0.03 && rm "busy-$1"
    leave_results "$2"
    ;;
family)
    trap '' TERM
    setsid "$0" gate escaped &
    env -i "$0" gate bare &
    "$0" gate child
    ;;
hosted) leave_receipt "$1" '"open"' && echo $$ > watcher.pid && await never ;;
rebooted) leave_receipt "$1" '"open"' && exit 3 ;;

# The runner's own commands, as the server calls them.
attach)
    [ ! -e host-went-down ] || { leave_receipt "$2" '{"failed": "host"}' && exit 3; }
    leave_results "$4"
    ;;
cancel) ;;
fetch)
    occupy "$4"
    [ ! -e copy-error ] || { cat copy-error >&2 && exit 3; }
    touch "copying-$4" && sleep 0.03 && rm "copying-$4"
    mkdir -p "$2" && cp "$6"* "$2"
    ;;
*) exit 2 ;;
esac
