#!/usr/bin/env bash
# Trains every zoo model from its recipe, and records its scores. Run it again to resume.
# Usage, from the repository's root: tools/rebuild_zoo.sh DATA CHECKPOINTS
set -euo pipefail
data=${1:?the data folder} checkpoints=${2:?a folder for checkpoints}

# general, poisson and oct start from gaussian.
for name in gaussian general poisson oct patterns; do
  scenes=$data/photos/train
  [[ $name == oct ]] && scenes=$data/oct/train
  opd-tf train "$scenes" --recipe $name -o zoo/$name/1 --checkpoints "$checkpoints/$name" --overwrite
done
python -m tools.benchmark --data "$data" --record gaussian general poisson oct patterns
python -m tools.model_card
