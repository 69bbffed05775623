#!/bin/bash
# Random programs in all four representations at once, for ten minutes or the seconds given.
set -euo pipefail
cd "$(dirname "$0")/../.."
states=(fused numeric flags packed)
export WEFT_SOAK_SECONDS=${1:-600} WEFT_RANDOM_JUDGE=$PWD/tests/scripts/judge_log.py
export CK_RUN_CASE=soak CK_TIMEOUT_MULTIPLIER=0

scons -Qs tool
for state in "${states[@]}"; do
    scons -Qs "state=$state" "build/$state/tests/trust"
done

seed=${WEFT_RANDOM_SEED:-$(date +%s)}
soaks=()
for state in "${states[@]}"; do
    echo "$state: from seed $seed, for $WEFT_SOAK_SECONDS s"
    WEFT_RANDOM_SEED=$seed "build/$state/tests/trust" &
    soaks+=($!)
    ((seed += 100000000))
done
status=0
for soak in "${soaks[@]}"; do
    wait "$soak" || status=1
done
exit $status
