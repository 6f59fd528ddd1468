#!/bin/sh
# Runs the bot in a container. Docker restarts whatever the exit code, and Discord resets a token
# that starts over 1,000 sessions a day. So after a failure this waits before it exits: for two
# minutes, or after a set-up error (78) until the container is stopped.

markov-bot run "$@" &
bot=$!
trap 'kill -TERM "$bot"; wait "$bot"; exit $?' TERM INT
wait "$bot"
code=$?

case $code in
    0) exit 0 ;;
    78) pause=2147483647 && echo "Fix the above, then run: docker compose up -d --force-recreate" >&2 ;;
    *) pause=120 && echo "The bot exited with $code. Waiting $pause seconds." >&2 ;;
esac
# SIGKILL, because the forked shell can lose a SIGTERM before it executes sleep.
sleep "$pause" &
trap 'kill -KILL "$!"; exit "$code"' TERM INT
wait
exit "$code"
