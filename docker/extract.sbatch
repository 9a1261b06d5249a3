#!/bin/bash
# sbatch docker/extract.sbatch COHORT_TABLE OUT_FOLDER [SETTING=VALUE ...]
#SBATCH --array=0-7
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=24:00:00
apptainer run --nv --bind "$PWD/weights:/weights" --pwd "$PWD" pathomics.sif \
  extract "cohort=$1" "out=$2" "shard=$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT" "${@:3}"
