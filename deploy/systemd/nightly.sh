#!/bin/sh
# Trains on from the bundle that trades, judges the result on the latest data, and lets it challenge.
# Arguments go to `tapewise train`. docs/strategies.md explains each step.
set -eu

: "${TAPEWISE_STATE:?name the state folder of the daemon}"
: "${NIGHTLY_TAPE:?name the tape that the daemon records to}"
: "${NIGHTLY_TRAIN:=8d}" "${NIGHTLY_JUDGE:=1d}" "${NIGHTLY_TRIAL:=7d}"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# First, so that tonight's policy learns on from the winner.
tapewise promote --if-earned

# The recording grows meanwhile, so both parts are cut from one copy, and cannot overlap.
tapewise tape slice "$NIGHTLY_TAPE" "$work/recent" --start "-$NIGHTLY_TRAIN"
tapewise tape slice "$work/recent" "$work/train" --end "-$NIGHTLY_JUDGE"
tapewise tape slice "$work/recent" "$work/judge" --start "-$NIGHTLY_JUDGE"

tapewise train --from "$TAPEWISE_STATE"/trading-${NIGHTLY_STRATEGY:-*}.bundle \
    --tape "$work/train" --out "$work/new.bundle" "$@"

# With no edge this fails, and the daemon is left as it is.
tapewise evaluate "$work/new.bundle" --tape "$work/judge" --require-edge

tapewise challenge "$work/new.bundle" --name "$(date -u +%Y-%m-%dT%H%M%S)" --for "$NIGHTLY_TRIAL" \
    ${NIGHTLY_STRATEGY:+--against "$NIGHTLY_STRATEGY"}
