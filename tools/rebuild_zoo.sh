#!/usr/bin/env bash
# Trains every zoo model's newest version from its recipe, and records its scores. Run it again to resume.
# Usage, from the repository's root: tools/rebuild_zoo.sh DATA CHECKPOINTS
set -euo pipefail
data=${1:?the data folder} checkpoints=${2:?a folder for checkpoints}

# A model comes after the one that it starts from.
recipes=(gaussian-long general poisson-long oct patterns-long {gaussian,poisson,oct}-{rc,al})
for recipe in "${recipes[@]}"; do
  name=${recipe%-long}
  scenes=$data/photos/train
  [[ $name == oct* ]] && scenes=$data/oct/train
  newest=$(printf '%s\n' zoo/"$name"/* | sort -V | tail -n 1)
  opd-tf train "$scenes" --recipe "$recipe" -o "$newest" --checkpoints "$checkpoints/$name" --overwrite
done
python -m tools.benchmark --data "$data" --record "${recipes[@]%-long}"
python -m tools.model_card
